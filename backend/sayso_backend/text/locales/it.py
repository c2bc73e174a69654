"""Italian."""

from sayso_backend.text.locales.schema import Locale, Stops, table, word_set

LOCALE = Locale(
    cldr="it",
    stops=Stops(
        openers=word_set(
            """Allora Anche Che Chi Ci Come Con Dopo E Gli Ha Ho I Ieri Il In Io L La Le Lei Lo Lui Ma Mi Nel
            Nella No Noi Non Oggi Ora Per Poi Quando Questa Questo Se Si Sono Sì Un Una È"""
        ),
        usually_last=r"\b(?:ecc|etc)$",
        ordinary=r"(?<!\d )\b(?:mar|ago|set|via)$|\d ?[b-ce-zA-Z%€]$",
    ),
    respellings=(
        (r"\b(\d{1,3})°(?= (?!(?:di|e|a|in|al|all|con|nord|sud|est|ovest)\b)[a-zA-Z]{3})", r"\1º"),
        (r"\b([Ss])ig\.ra\b", r"\1ignora"),
        (r"\b([Dd])ott\.ssa\b", r"\1ottoressa"),
        (r"\b([Pp])rof\.ssa\b", r"\1rofessoressa"),
        (r"(?<![\w.,/:-])1 (?=s[^aeiou\W]|z)", "uno "),
        (r"(?<![\w.,/:-])1 ora\b", "un'ora"),
        (r"(?<=\d,\d\d) euro\b", " €"),
    ),
    words=table(
        """.=punto; ,=virgola; dot=punto; minus=meno; plus=più; to=a; score=a; between=[tf]ra; and=e; per=al;
        over=su; out of=su; by=per; times=per; factor=volte; about=circa; number=numero; version=versione;
        at=alle; of=di; ²=al quadrato; ³=al cubo; ^=elevato a; hashtag=hashtag; square={} quadrat(o/i);
        cubic={} cub(o/i); ruler={}; price={} e {}"""
    ),
    function_words=word_set(
        """a ad al alla alle anche che ci come con da dal dei del della di e ed era fa fra gli ha ho i il in
        io la le lo ma mi nel nella no non o per più se si sono su sì tra un una è"""
    ),
    decimal=",",
    cardinals=table("=numbering; m=cardinal-masculine; f=cardinal-feminine"),
    ordinals=table("m=ordinal-masculine; f|m before f=ordinal-feminine"),
    polish=(
        (r"\b(?=\w{36})(\w+(?:mila|mille))(?=\w{5})", r"\1 "),  # a longer word is more than espeak-ng takes
        (r"\buna (?=[aeiou])", "un'"),
        (r"\b(\w+)un(?:a|(?= (?!mil)))\b", r"\1uno"),
        (r"\bun (?=s[^aeiou]|z)", "uno "),
    ),
    decimals_as_number=2,
    feminine=r"(?!(?:\w*(?:gramma|blema|tema|lima)|pianeta|cinema)$)"
    r"(?:.*(?:a|[sz]ione|tà|trice)|notte|classe|parte|chiave|nave|serie|mano|foto|auto|moto|fase|stagione)",
    scales=table("k|K|mila=mila; M|mln|milione|milioni=milion(e/i); mld|miliardo|miliardi=miliard(o/i)"),
    ordinal_suffixes=table("º|o|esimo=m; ª|esima=f"),
    before_rating=r"voto|punteggio|pagina",
    parts=table("2=mezz(o/i)"),
    part=lambda _, __, ordinal: ordinal[:-1] + "(o/i)",
    fractions=table(
        """mixed={whole} e {fraction}; and a half m=mezzo; and a half f=mezza; half m=mezzo; half f=mezza;
        half of m=mezzo {unit}; half of f=mezza {unit}; of={fraction} di {unit};
        mixed of={counted} e {fraction}"""
    ),
    months=table(
        """gen=gennaio; feb=febbraio; mar=marzo; apr=aprile; mag=maggio; giu=giugno; lug=luglio; ago=agosto;
        set|sett=settembre; ott=ottobre; nov=novembre; dic=dicembre"""
    ),
    weekdays=table(
        "lun=lunedì; mar=martedì; mer=mercoledì; gio=giovedì; ven=venerdì; sab=sabato; dom=domenica"
    ),
    dates=table("day first={day} {month}; day first year={date} {year}; month year={month} {year}"),
    before_date=r"il|dal|al|del",
    before_time=r"alle|dalle|le|ore|delle",
    clock=table("whole|late|bare={hour}; early minutes|minutes={hour} e {minute}; gender=f"),
    currencies=table(
        """$=dollar(o/i),centesim(o/i); USD=dollar(o/i) statunitens(e/i),centesim(o/i);
        EUR=euro,centesim(o/i); GBP=f:sterlin(a/e),pen(ny/ce); CHF=franc(o/hi) svizzer(o/i),centesim(o/i);
        JPY=yen; CNY=yuan; INR=f:rupi(a/e); RUB=rubl(o/i); KRW=won; BRL=real; BTC=bitcoin"""
    ),
    prefixes=table(
        "n=nano; µ=micro; m=milli; c=centi; d=deci; h=etto; k=chilo; M=mega; G=giga; T=tera; P=peta"
    ),
    units=table(
        """m=metr(o/i); g|gr=gramm(o/i); l=litr(o/i); s|sec=second(o/i); min=minut(o/i); h=f:or(a/e); W=watt;
        Wh=wattora; V=volt; A=ampere; Ah=amperora; Hz=hertz; B=byte; bit=bit; bps=bit al secondo; J=joule;
        Pa=pascal; cal=f:calori(a/e); N=newton; Ω=ohm; bar=bar; K=kelvin; t=f:tonnellat(a/e);
        mq=metr(o/i) quadrat(o/i); kmq=chilometr(o/i) quadrat(o/i); km/h=chilometr(o/i) all'ora;
        mph=migli(o/a) all'ora; lb=f:libbr(a/e); dB=decibel; px=pixel; CV=cavall(o/i); °C=grad(o/i) Celsius;
        °F=grad(o/i) Fahrenheit; °=grad(o/i); ′=prim(o/i); ″=second(o/i); %=:per cento; ‰=:per mille"""
    ),
    compass=table("N=nord; S=sud; E=est; O|W=ovest"),
    before_code=r"telefono|tel|fax|cellulare|chiam\w+|codice|pin|cap|conto|carta|ordine|isbn|iban",
    code_fillers=r"è|il|al|lo|numero|di|postale",
    phone=r"3\d\d[ -]\d{3}[ -]?\d{4}",
    postcode=r" [A-Z]",
    numbered=r"capitolo|volume|tomo|parte|atto|scena|articolo|titolo|libro|canto|sezione|fase|livello|tipo"
    r"|pagina"
    r"|binario|linea|versione",
    rulers=r"Alessandro|Benedetto|Carlo|Caterina|Clemente|Elisabetta|Emanuele|Enrico|Federico|Ferdinando"
    r"|Filippo"
    r"|Francesco|Giorgio|Giovanni|Giulio|Gregorio|Leone|Luigi|Napoleone|Paolo|Pio|Riccardo|Sisto|Umberto",
    ruler_ordinals=99,
    ordinal_numerals=True,
    titles=table(
        """sig=signor; sigg=signori; dott|dr=dottor; prof=professor; ing=ingegner; avv=avvocato;
        arch=architetto; on=onorevole; sen=senatore; rag=ragionier; geom=geometra; mons=monsignor;
        egr=egregio; gent=gentile"""
    ),
    linking=table("ad es=ad esempio; p.es=per esempio; cfr=confronta; ca=circa; vs=contro"),
    before_numbers=table(
        """n|num=numero; p|pag=pagina; pp|pagg=pagine; cap=capitolo; art=articolo; vol=volume; fig=figura;
        tel=telefono"""
    ),
    abbreviations=table(
        """ecc|etc=eccetera; a.C=avanti Cristo; d.C=dopo Cristo; es=esempio; pag=pagina; tel=telefono;
        sec=secolo; prov=provincia"""
    ),
    undotted=table("ecc=eccetera; p.za|p.zza=piazza; v.le=viale; c.so=corso; e/o=e o"),
    symbols=table(
        """<=minore di; >=maggiore di; ≤=minore o uguale a; ≥=maggiore o uguale a; ==uguale a; ≠=diverso da;
        ≈=circa; ±=più o meno; ×=per; ÷=diviso; −=meno; +=più; &=e; →=a; √=radice quadrata di; ∞=infinito;
        π=pi greco; §=paragrafo; ©=copyright; @=chiocciola"""
    ),
    separators=table(
        """.=punto; /=barra; @=chiocciola; -=trattino; _=trattino basso; :=due punti; ?=punto interrogativo;
        ==uguale; &=e; #=cancelletto; +=più; %=per cento; ~=tilde; \\=barra rovesciata"""
    ),
)
