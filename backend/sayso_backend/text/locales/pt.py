"""Portuguese. The usage of Brazil is the default."""

from sayso_backend.text.locales.schema import Locale, Stops, table, word_set

LOCALE = Locale(
    cldr="pt",
    regions={"PT AO MZ": {"cldr": "pt_PT"}},
    stops=Stops(
        openers=word_set(
            """A Agora Ao Aqui As Com Como Depois E Ela Ele Eles Em Então Essa Esse Esta Este Eu Foi Hoje Há
            Isso Mas Na No Não Nós O Ontem Os Para Por Quando Que Se Sim Também Um Uma Você É"""
        ),
        usually_last=r"\betc$",
        ordinary=r"(?<!\d )(?<!\d de )\b(?:mar|dez|ter|sex|dom)$|\d ?[b-ce-zA-Z%€]$",
    ),
    respellings=(
        (r"\b(\d\d?)°(?= (?:andar|lugar|ano|dia|grau|turno|aniversário|de [a-z]{4}))", r"\1º"),
        (r"\bR\.(?= [A-Z][a-z]+(?: \w+){0,3}, \d)", "Rua"),
        (r"(?<=\d,\d\d) euros\b", " €"),
    ),
    words=table(
        """.=ponto; ,=vírgula; dot=ponto; minus=menos; plus=mais; to=a; score=a; between=entre; and=e;
        per=por; over=por; out of=de; by=por; times=vezes; factor=vezes; about=cerca de; number=número;
        version=versão; at=às; of=de; ²=ao quadrado; ³=ao cubo; ^=elevado a; hashtag=hashtag;
        square={} quadrado(s); cubic={} cúbico(s); ruler={}; price={} e {}"""
    ),
    function_words=word_set(
        """a ao aos as até com como contra da das de do dos e ela ele em entre era está eu foi foram há já
        mais mas me na nas no nos não o os ou para pela pelo por que se sem sim são tem um uma à às é"""
    ),
    decimal=",",
    cardinals=table("=numbering; m=cardinal-masculine; f=cardinal-feminine"),
    ordinals=table("m=ordinal-masculine; f|m before f=ordinal-feminine"),
    decimals_as_number=2,
    feminine=r"(?!(?:dia|mapa|planeta|\w*(?:grama|blema|tema|dioma|lima)|coração|corações)s?$)"
    r"(?:.*(?:as?|[çs]ão|[çs]ões|dades?|gem|gens)|(?:mulher|flor|vez|cor|colher)(?:es)?"
    r"|(?:noite|tarde|classe|parte|chave|frase|fonte|série|foto|mão|moto|morte|equipe|fase|lei|mãe|irmã"
    r"|maçã)s?)",
    scales=table(
        """mil|k|K=mil; M|mi|milhão|milhões=milh(ão/ões); bi|bilhão|bilhões=bilh(ão/ões);
        tri|trilhão|trilhões=trilh(ão/ões)"""
    ),
    ordinal_suffixes=table("º|o=m; ª=f"),
    before_rating=r"nota|página|passo",
    parts=table("2=meio(s); 3=terço(s); 100=centésimo(s); 1000=milésimo(s)"),
    part=lambda number, cardinal, ordinal: f"{ordinal}(s)" if number <= 10 else f"{cardinal} avos",
    fractions=table(
        """mixed={whole} e {fraction}; and a half m=meio; and a half f=meia; half m=meio; half f=meia;
        half of m=meio {unit}; half of f=meia {unit}; of={fraction} de {unit};
        mixed of={counted} e {fraction}"""
    ),
    months=table(
        """jan=janeiro; fev=fevereiro; mar=março; abr=abril; mai=maio; jun=junho; jul=julho; ago=agosto;
        set=setembro; out=outubro; nov=novembro; dez=dezembro"""
    ),
    weekdays=table("seg=segunda; ter=terça; qua=quarta; qui=quinta; sex=sexta; sáb=sábado; dom=domingo"),
    dates=table(
        """day first={day} de {month}; day first year={date} de {year}; month year={month} de {year};
        link|year link=de"""
    ),
    before_date=r"dia|em|até|desde",
    before_time=r"às|das|à",
    hour_signs=r"h|hs|hrs|horas",
    clock=table(
        """whole|late={hours}; bare={hour}; early minutes|minutes={hour} e {minute}; gender=f; am=da manhã;
        pm=da tarde; night=da noite"""
    ),
    currencies=table(
        """$=dólar(es),centavo(s); USD=dólar(es),centavo(s); BRL=rea(l/is),centavo(s); EUR=euro(s),cêntimo(s);
        GBP=f:libra(s),pen(ny/ce); CHF=franco(s) suíço(s),cêntimo(s); JPY=iene(s); CNY=yuan(s);
        INR=f:rupia(s); RUB=rublo(s); KRW=won(s); BTC=bitcoin(s)"""
    ),
    prefixes=table(
        "n=nano; µ=micro; m=mili; c=centi; d=deci; h=hecto; k=quilo; M=mega; G=giga; T=tera; P=peta"
    ),
    units=table(
        """m=metro(s); km=quilômetro(s); dm=decímetro(s); cm=centímetro(s); mm=milímetro(s); µm=micrômetro(s);
        nm=nanômetro(s); g=grama(s); l=litro(s); s|seg=segundo(s); ms=milissegundo(s); min=minuto(s);
        h|hs|hrs=f:hora(s); W=watt(s); Wh=watt(s)-hora; V=volt(s); A=ampere(s); Ah=ampere(s)-hora; Hz=hertz;
        B=byte(s); bit=bit(s); bps=bit(s) por segundo; J=joule(s); Pa=pascal; cal=f:caloria(s); N=newton(s);
        Ω=ohm(s); bar=bar; K=kelvin; t=f:tonelada(s); ha=hectare(s); lb=f:libra(s); mph=f:milha(s) por hora;
        rpm=f:rotaç(ão/ões) por minuto; dB=decib(el/éis); px=pixel(s); cv=cavalo(s); °C=grau(s) Celsius;
        °F=grau(s) Fahrenheit; °=grau(s); ′=minuto(s); ″=segundo(s); %=:por cento; ‰=:por mil"""
    ),
    compass=table("N=norte; S=sul; L|E=leste; O|W=oeste"),
    before_code=r"telefone|tel|fax|celular|telemóvel|whatsapp|ligue|ligar|disque|ramal|código|senha|pin|cep"
    r"|cpf|conta"
    r"|cartão|pedido|protocolo|isbn",
    code_fillers=r"é|o|para|número|de|postal",
    phone=r"(?:\(\d\d\) ?|\d\d )9?\d{4}[- ]\d{4}|9\d{4}-\d{4}|\d{5}-\d{3}|\d{3}\.\d{3}\.\d{3}-\d\d",
    numbered=r"séculos?|capítulo|tomo|volume|parte|ato|cena|artigo|título|livro|seção|fase|nível|tipo|anexo"
    r"|episódio"
    r"|página|canal|linha|versão|ano",
    rulers=r"Afonso|Alexandre|Bento|Carlos|Catarina|Elizabeth|Fernando|Filipe|Francisco|Henrique|Isabel|João"
    r"|Jorge"
    r"|José|Leão|Luís|Manuel|Maria|Napoleão|Paulo|Pedro|Pio|Ricardo|Sancho",
    ruler_ordinals=10,
    ordinal_numerals=True,
    titles=table(
        """Sr=senhor; Sra=senhora; Srta=senhorita; Srs=senhores; Dr=doutor; Dra=doutora; Prof=professor;
        Profa=professora; Eng=engenheiro; Exmo=excelentíssimo; Exma=excelentíssima; Pe=padre; Sto=santo;
        Sta=santa; Gen=general; Av=avenida; Pça=praça; Rod=rodovia"""
    ),
    linking=table("p.ex=por exemplo; aprox=aproximadamente; vs=versus; cf=confira"),
    before_numbers=table(
        """núm=número; p|pág=página; pp|págs=páginas; cap=capítulo; art=artigo; vol=volume; fig=figura;
        tel=telefone; ap|apto=apartamento; séc=século; máx=máximo; mín=mínimo"""
    ),
    abbreviations=table(
        """etc=et cetera; a.C=antes de Cristo; d.C=depois de Cristo; Ltda=limitada; Cia=companhia; pág=página;
        tel=telefone; depto=departamento; obs=observação; ex=exemplo; V.Exa=Vossa Excelência"""
    ),
    undotted=table("etc=et cetera; EUA=Estados Unidos; Ltda=limitada; s/n=sem número; e/ou=e ou"),
    symbols=table(
        """<=menor que; >=maior que; ≤=menor ou igual a; ≥=maior ou igual a; ==igual a; ≠=diferente de;
        ≈=aproximadamente; ±=mais ou menos; ×=vezes; ÷=dividido por; −=menos; +=mais; &=e; →=para;
        √=raiz quadrada de; ∞=infinito; π=pi; §=parágrafo; ©=copyright; @=arroba"""
    ),
    separators=table(
        """.=ponto; /=barra; @=arroba; -=hífen; _=sublinhado; :=dois pontos; ?=interrogação; ==igual; &=e;
        #=cerquilha; +=mais; %=por cento; ~=til; \\=barra invertida"""
    ),
)
