"""Spanish. The usage of Spain is the default."""

from sayso_backend.text.locales.schema import Locale, Stops, table, word_set

_CURRENCIES = table(
    """$=dólar(es),centavo(s); USD=dólar(es) estadounidense(s),centavo(s); EUR=euro(s),céntimo(s);
    GBP=f:libra(s),penique(s); JPY=yen(es); CNY=yuan(es); INR=f:rupia(s); RUB=rublo(s); KRW=won(es);
    BRL=real(es),centavo(s); CHF=franco(s) suizo(s),céntimo(s); CAD=dólar(es) canadiense(s),centavo(s);
    MXN=peso(s) mexicano(s),centavo(s); ARS=peso(s) argentino(s),centavo(s);
    COP=peso(s) colombiano(s),centavo(s); CLP=peso(s) chileno(s); PEN=sol(es),céntimo(s);
    PHP=peso(s),centavo(s); BTC=bitcoin(es)"""
)
_PESOS = _CURRENCIES | table("$=peso(s),centavo(s)")


def _part(number: int, cardinal: str, ordinal: str) -> str:
    if number <= 10:
        return f"{ordinal}(s)"
    stem = cardinal.replace(" y ", "i").replace(" ", "").translate(str.maketrans("éó", "eo"))
    return stem.removesuffix("a") + "avo(s)"


LOCALE = Locale(
    cldr="es",
    regions={
        "MX DO": {"decimal": ".", "currencies": _PESOS},
        "US 419 PR GT HN NI PA SV PE": {"decimal": "."},
        "AR CL CO UY CU": {"currencies": _PESOS},
    },
    stops=Stops(
        openers=word_set(
            """Además Ahora Al Allí Aquí Así Ayer Como Con Cuando De Desde Después El Ella Ellos En Entonces
            Era Es Esa Ese Eso Esta Este Esto Fue Hay Hoy La Las Lo Los Luego Me Mi No Nos Para Pero Por Qué
            Se Si Sin Su Sus Sí También Todo Un Una Y Ya Yo Él"""
        ),
        usually_last=r"\betc$|[ap]\. ?m$",
        ordinary=r"(?<!\d )(?<!\d de )\b(?:no|mar|ago|sal|col)$|\d ?[b-oq-zA-Z%€]$(?<!d)",
    ),
    respellings=(
        (r"\b[Ss]\. ?(?=[IVX]+\b)", "siglo "),
        (r"\b(?:^|(?<=\b[a-zñ]{2} )|(?<=\b[a-z] )|(?<=\. ))D\.(?= [A-ZÁ][a-záéíóú])", "don"),
        (r"\b[Cc]/ ?(?=[A-ZÁÉÍÓÚ]|de )", "calle "),
        (r"\b(\d\d?)°(?= (?:piso|grado|lugar|puesto|año|aniversario|curso|congreso)\b)|\b(\d+)\.°", r"\1\2º"),
        (r"(?<=\d[.,]\d\d) euros\b", " €"),
    ),
    words=table(
        """.=punto; ,=coma; dot=punto; minus=menos; plus=más; to=a; score=a; between=entre; and=y; per=por;
        over=sobre; out of=de; by=por; times=por; factor=veces; about=aproximadamente; number=número;
        version=versión; at=a las; of=de; ²=al cuadrado; ³=al cubo; ^=elevado a; hashtag=hashtag;
        square={} cuadrado(s); cubic={} cúbico(s); ruler={}; price={} con {}"""
    ),
    function_words=word_set(
        """a al como con contra cuando de del desde donde e el en entre era es está están fue fueron ha han
        hasta hay hubo igual la las le lo los me mi muy más ni no o para pero por porque que se será si sin
        sobre son su sus sí también te tiene tras u un una y ya yo"""
    ),
    decimal=",",
    either_mark=True,
    cardinals=table("=numbering; m=cardinal-masculine; f=cardinal-feminine"),
    ordinals=table(
        """m=ordinal-masculine; short|m before m=ordinal-masculine-adjective; f|m before f=ordinal-feminine;
        mp=ordinal-masculine-plural; fp=ordinal-feminine-plural"""
    ),
    feminine_polish=((r"ientos(?=(?: \w+){0,3} mil\b)(?!.* millones)", "ientas"),),
    decimals_as_number=2,
    feminine=r"(?!(?:día|mapa|planeta|\w*(?:grama|blema|tema|dioma|lima)|avion|camion|millon|turista)"
    r"(?:e?s)?$)"
    r"(?:.*(?:as?|[cs]ión|[cs]iones|[dt]ad|[dt]ades|tud|tudes|umbres?)|(?:mujer|flor|ley|red|pared|reunion)"
    r"(?:es)?"
    r"|(?:noche|tarde|clase|calle|parte|llave|frase|base|fuente|nave|serie|especie|foto|mano|moto|muerte)s?"
    r"|vez|veces|imagen|imágenes|reunión|región|regiones)",
    scales=table("""mil|k|K=mil; M|mill|millón|millones=mill(ón/ones); billón|billones=bill(ón/ones)"""),
    ordinal_suffixes=table(
        """º|o|ro|do|to|mo|vo|no|ero=m; ª|ra|da|ta|ma|va|na|era=f; er|ᵉʳ=short; os|ᵒˢ=mp; as|ᵃˢ=fp"""
    ),
    before_rating=r"nota|puntuación|sacó|página|paso",
    parts=table("2=medio(s); 3=tercio(s); 100=centésimo(s); 1000=milésimo(s); 1000000=millonésimo(s)"),
    part=_part,
    fractions=table(
        """mixed={whole} y {fraction}; and a half m=medio; and a half f=media; half m=medio; half f=media;
        half of m=medio {unit}; half of f=media {unit}; of={fraction} de {unit};
        mixed of={counted} y {fraction}"""
    ),
    months=table(
        """ene=enero; feb=febrero; mar=marzo; abr=abril; may=mayo; jun=junio; jul=julio; ago=agosto;
        sep|sept=septiembre; oct=octubre; nov=noviembre; dic=diciembre"""
    ),
    weekdays=table("lun=lunes; mar=martes; mié=miércoles; jue=jueves; vie=viernes; sáb=sábado; dom=domingo"),
    dates=table(
        """day first={day} de {month}; day first year={date} de {year}; month year={month} de {year};
        link|year link=de"""
    ),
    before_date=r"el|del|al|día|fecha",
    before_time=r"las?",
    hour_signs=r"h|hs|hrs|horas",
    clock=table(
        """whole|bare={hour}; late={hours}; early minutes|minutes={hour} y {minute};
        late minutes={hour} {minute}; sign=horas; gender=f; am=de la mañana; pm=de la tarde;
        night=de la noche"""
    ),
    currencies=_CURRENCIES,
    currency_signs=table("S/=PEN"),
    prefixes=table(
        "n=nano; µ=micro; m=mili; c=centi; d=deci; h=hecto; k=kilo; M=mega; G=giga; T=tera; P=peta"
    ),
    units=table(
        """m=metro(s); km=kilómetro(s); dm=decímetro(s); cm=centímetro(s); mm=milímetro(s); µm=micrómetro(s);
        nm=nanómetro(s); g|gr=gramo(s); l|lt=litro(s); s|seg=segundo(s); min=minuto(s); h|hs|hr|hrs=f:hora(s);
        W=vatio(s); Wh=vatio(s) hora; V=voltio(s); A=amperio(s); Ah=amperio(s) hora; Hz=hercio(s); B=byte(s);
        bit=bit(s); bps=bit(s) por segundo; J=julio(s); Pa=pascal(es); cal=f:caloría(s); N=newton(s);
        Ω=ohmio(s); bar=bar(es); mol=mol(es); K=kelvin; t=f:tonelada(s); ha=f:hectárea(s);
        cc=centímetro(s) cúbico(s); mi=f:milla(s); ft=pie(s); lb|lbs=f:libra(s); oz=f:onza(s);
        gal=gal(ón/ones); mph=f:milla(s) por hora; rpm=f:revoluci(ón/ones) por minuto; dB=decibelio(s);
        px=píxel(es); CV=caballo(s); °C=grado(s) Celsius; °F=grado(s) Fahrenheit; °=grado(s); ′=minuto(s);
        ″=segundo(s); %=:por ciento; ‰=:por mil; ¢=centavo(s)"""
    ),
    compass=table("N=norte; S=sur; E=este; O|W=oeste"),
    before_code=r"teléfono|tel|fax|móvil|celular|whatsapp|llam[ae]\w*|marque|marca|extensión|código|clave"
    r"|pin|dni|nif"
    r"|cuenta|tarjeta|pedido|referencia|isbn|postal|C\.?P",
    code_fillers=r"es|al|el|número|de|postal",
    phone=r"[6-9]\d\d(?: \d\d){3}|[6-9]\d \d{3} \d\d \d\d|(?:\(\d{2,3}\) ?|\d{2,3}-)\d{3,4}[- ]\d{4}"
    r"|\d\d \d{4} \d{4}",
    postcode=r" [A-ZÁÉÍÓÚ]",
    numbered=r"siglos?|capítulo|tomo|volumen|parte|acto|escena|artículo|título|libro|sección|fase|nivel|tipo"
    r"|anexo"
    r"|episodio|página|canal|línea|versión|año",
    rulers=r"Alejandro|Alfonso|Benedicto|Carlos|Catalina|Eduardo|Enrique|Federico|Felipe|Fernando|Francisco"
    r"|Gregorio"
    r"|Guillermo|Isabel|Jaime|Jorge|José|Juan|Juana|León|Luis|Napoleón|Nicolás|Pablo|Pedro|Pío|Ramsés"
    r"|Ricardo|Sancho",
    ruler_ordinals=10,
    ordinal_numerals=True,
    titles=table(
        """Sr=señor; Sra=señora; Srta=señorita; Sres=señores; Sras=señoras; Dr=doctor; Dra=doctora; Dña=doña;
        Prof=profesor; Profa=profesora; Lic=licenciado; Lcda=licenciada; Ing=ingeniero; Arq=arquitecto;
        Gral=general; Pdte=presidente; Excmo=excelentísimo; Sto=santo; Sta=santa; Mons=monseñor;
        Av|Avda=avenida; Pza=plaza; Ctra=carretera; Blvd=bulevar; Col=colonia"""
    ),
    linking=table("p.ej=por ejemplo; aprox=aproximadamente; vs=versus; cf|cfr=confróntese"),
    before_numbers=table(
        """núm|nro=número; p|pág=página; pp|págs=páginas; cap=capítulo; art=artículo; vol=volumen; fig=figura;
        tel|tfno=teléfono; ext=extensión; apdo=apartado; máx=máximo; mín=mínimo"""
    ),
    abbreviations=table(
        """etc=etcétera; Ud|Vd|ud=usted; Uds|Vds|uds=ustedes; EE.UU=Estados Unidos; a.C=antes de Cristo;
        d.C=después de Cristo; RR.HH=recursos humanos; JJ.OO=Juegos Olímpicos; CC.AA=comunidades autónomas;
        Cía=compañía; Ltda=limitada; Hnos=hermanos; dpto|depto=departamento; admón=administración;
        izq|izda=izquierda; dcha=derecha; atte=atentamente; pág=página; núm=número; tel=teléfono;
        avda=avenida; ej=ejemplo; edif=edificio; cta=cuenta; máx=máximo; mín=mínimo; prov=provincia;
        univ=universidad"""
    ),
    undotted=table(
        "etc=etcétera; EEUU|EE UU=Estados Unidos; s/n=sin número; c/u=cada uno; y/o=y o; Dª|D.ª=doña"
    ),
    symbols=table(
        """<=menor que; >=mayor que; ≤=menor o igual que; ≥=mayor o igual que; ==igual a; ≠=distinto de;
        ≈=aproximadamente; ±=más menos; ×=por; ÷=entre; −=menos; +=más; &=y; →=a; √=raíz cuadrada de;
        ∞=infinito; π=pi; §=sección; ©=copyright; @=arroba"""
    ),
    separators=table(
        """.=punto; /=barra; @=arroba; -=guion; _=guion bajo; :=dos puntos; ?=interrogación; ==igual; &=y;
        #=almohadilla; +=más; %=por ciento; ~=virgulilla; \\=barra invertida"""
    ),
)
