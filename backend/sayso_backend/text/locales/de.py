"""German."""

from sayso_backend.text.locales.schema import Locale, Stops, table, word_set

_PREPOSITIONS = "an|auf|aus|bei|in|mit|nach|seit|von|vor|zu|ab|während|wegen|unter|hinter|neben|zwischen"
_POSSESSIVES = "(?:[mdsk]?ein|ihr|unser|euer)"

LOCALE = Locale(
    cldr="de",
    stops=Stops(
        openers=word_set(
            """Aber Alle Als Also Am Auch Auf Aus Bei Bitte Da Dabei Daher Damit Danach Dann Darum Das Dass
            Dem Den Denn Der Deshalb Die Dies Diese Dieser Dieses Doch Dort Du Ein Eine Er Es Für Gestern
            Heute Hier Ich Ihr Im In Ist Ja Jetzt Leider Man Mein Meine Mit Nach Nein Nicht Noch Nun Seine
            Seit Sie So Um Und Unser Viele Von Vor Wann Warum Was Weil Wenn Wer Wie Wir Wo Zu Zum"""
        ),
        maybe_last=word_set("Std Min Sek Tsd Stk"),
        ordinary=r"\b(?:so|do|mit|ab|an|Art|mal)$|\d ?[a-zA-Z%€]$(?<![vn])",
        usually_last=r"[a-zäöüß](?:str|pl)$",
        dotted_ordinals=True,
    ),
    respellings=(
        (r"(?<=[a-zäöüß])str\.(?!\W*$)|(?<=[a-zäöüß])str(?=\.| \d)", "straße"),
        (r"(?<=[a-zäöüß])pl\.(?= \d)", "platz"),
        (r"(?<=\d\.)[-–] ?(?=\d\d?\.)|(?<=\d\.) [-–] (?=\d\d?\.)", " bis "),
        (r"(?<=\d\.)/(?=\d\d?\.)", " und "),
        (r"(?<=\d)%(?=ig)", "prozent"),
        (r"(?<=\d,\d\d) Euro\b", " €"),
        (r"\b(Std|Min|Sek|Stk)\.(?!\W*$)", r"\1"),
    ),
    words=table(
        """.=Punkt; ,=Komma; dot=Punkt; minus=minus; plus=plus; to=bis; score=zu; between=zwischen; and=und;
        per=pro; over=zu; out of=von; by=mal; times=mal; factor=mal; about=etwa; number=Nummer;
        version=Version; at=um; of=; ²=Quadrat; ³=hoch drei; ^=hoch; hashtag=Hashtag; square=Quadrat{};
        cubic=Kubik{}; ruler=der {}; ruler f=die {}; ruler oblique=dem {}; price={0} {bare}"""
    ),
    function_words=word_set(
        """ab aber als am an auch auf aus bei bin bis bitte da das dem den der des die doch du durch ein eine
        er ergibt es für gegen geteilt gleich haben hat ich ihr im in ist ja kann macht mal mit nach nein
        nicht noch nur oder sie sind so um und uns vom von vor war was wie wir wird wurde zu zum zur"""
    ),
    decimal=",",
    cardinals=table("=numbering; m=cardinal-masculine; f=cardinal-feminine"),
    ordinals=table(
        """m|f|weak|der|bare before f=ordinal; oblique|der before f=ordinal-n; date|bare=ordinal-r;
        bare before n=ordinal-s"""
    ),
    years="numbering-year",
    feminine=r"(?!(?:ende|auge|name|junge|kunde|gebäude|sprung)$)(?:.*(?:e|ung|heit|keit|schaft|ion|tät|ik"
    r"|enz|anz"
    r"|zeit|welt|zahl|stadt|liga|wahl|nacht|fahrt|erin)|person|frau|tür|hand|mark|nummer|schwester|tochter"
    r"|armee)",
    neuter=r".*(?:chen|lein|ment|um|jahr|hundert|tausend|kapitel|mal|buch|kind|spiel|tor|haus|quartal"
    r"|semester"
    r"|geschoss|stück|glas|kilo|gramm|pfund|rennen|teil(?<=abteil)|bild|werk|ende|auto|viertel|prozent)",
    counted=r"[A-ZÄÖÜ]\w+",
    suffixes=r"ern?|mal|malig\w*|fach\w*|stel|(?:jähr|täg|stünd|minüt|wöch|monat|stell|teil|köpf|seit"
    r"|prozent)ig\w*",
    scales=table(
        """Tsd|Tausend|k=Tausend; Mio|Mill|Million|Millionen=f:Million(en);
        Mrd|Milliarde|Milliarden=f:Milliarde(n); Bio|Billion|Billionen=f:Billion(en)"""
    ),
    ordinal_suffixes=table("te|ste=weak; ten|sten=oblique; ter|ster=date"),
    ordinal_contexts=(
        (
            rf"(?:{_PREPOSITIONS}) der|[aiv]o?m|zu[mr]|beim|de[mns]|(?:{_POSSESSIVES}|dies|jed)e[mnrs]",
            "oblique",
        ),
        (r"(?:am|vom|dem|den|zum) \S+ (?:\w+ )?(?:bis|und|oder)|am \w+,|(?<!\. )bis|ab|seit", "oblique"),
        (rf"die|das|ins|ans|aufs|(?:{_POSSESSIVES}|dies|jed)e|d(?:ie|as) \S+ (?:und|oder)", "weak"),
        (r"der|der \S+ (?:und|oder)", "der"),
        (rf"{_POSSESSIVES}|als|wurde", "bare"),
    ),
    ranked="Jahrhundert|Platz|Kapitel|Auflage|Advent",
    before_rating=r"bewertung|note|seite|schritt",
    parts=table("2=halb(e); 100=Hundertstel; 1000=Tausendstel"),
    part=lambda _, __, ordinal: ordinal.capitalize() + "l",
    # "+" marks what joins the word before it. The longest numbers are too long for espeak-ng as one word.
    polish=((r"(?<=\w) \+", ""), (r"\b(?=\w{36})(\w+tausend)(?=\w{8})", r"\1 ")),
    fractions=table(
        """mixed={whole} {fraction}; and a half m=+einhalb; half m=ein halber; half f=eine halbe;
        half n=ein halbes; half of m=ein halber {unit}; half of f=eine halbe {unit};
        half of n=ein halbes {unit}; of={fraction} {unit}; mixed of={whole} {fraction} {units}"""
    ),
    months=table(
        """Jan=Januar; Feb|Febr=Februar; Mär|Mrz=März; Apr=April; Mai=Mai; Jun=Juni; Jul=Juli; Aug=August;
        Sep|Sept=September; Okt=Oktober; Nov=November; Dez=Dezember"""
    ),
    weekdays=table("Mo=Montag; Di=Dienstag; Mi=Mittwoch; Do=Donnerstag; Fr=Freitag; Sa=Samstag; So=Sonntag"),
    ordinal_days=True,
    dates=table("day first={day} {month}; day first year={date} {year}; month year={month} {year}"),
    before_date=r"am|vom|zum",
    before_year=r"jahre?s?|jahren|seit|anno|sommer|winter|herbst|frühjahr|frühling|anfang|mitte|ende|geboren"
    r"|jahrgang",
    before_time=r"um|ab|gegen",
    hour_signs=r"Uhr|h",
    clock=table("whole|late|bare={hour} Uhr; early minutes|minutes={hour} Uhr {minute}; gender=m"),
    currencies=table(
        """$=Dollar,Cent; USD=U-S-Dollar,Cent; EUR=Euro,Cent; GBP=Pfund,Pen(ny/ce); CHF=Franken,Rappen;
        JPY=Yen; CNY=Yuan; INR=f:Rupie(n); RUB=Rubel,f:Kopeke(n); BRL=Real,Centavo(s); KRW=Won; PLN=Złoty;
        TRY=f:Lira; CAD=kanadische(r/) Dollar,Cent; AUD=australische(r/) Dollar,Cent;
        SEK=f:schwedische Krone(n); DKK=f:dänische Krone(n); NOK=f:norwegische Krone(n); DEM=f:Mark,Pfennig;
        BTC=Bitcoin"""
    ),
    currency_signs=table("DM=DEM; Fr.|SFr.=CHF"),
    prefixes=table(
        "n=Nano; µ=Mikro; m=Milli; c=Zenti; d=Dezi; h=Hekto; k=Kilo; M=Mega; G=Giga; T=Tera; P=Peta"
    ),
    units=table(
        """m=Meter; g=n:Gramm; l=Liter; s|Sek|sek|sec=f:Sekunde(n); min|Min=f:Minute(n); h|Std=f:Stunde(n);
        W=Watt; Wh=f:Wattstunde(n); V=Volt; A=Ampere; Ah=f:Amperestunde(n); Hz=Hertz; B=Byte; bit|Bit=Bit;
        bps=Bit pro Sekunde; J=Joule; Pa=Pascal; cal=f:Kalorie(n); N=Newton; Nm=Newtonmeter; Ω=Ohm; bar=Bar;
        mol=Mol; eV=Elektronenvolt; Sv=Sievert; K=Kelvin; t=f:Tonne(n); ha=Hektar; qm=Quadratmeter;
        qkm=Quadratkilometer; ccm=Kubikzentimeter; mi=f:Meile(n); ft=Fuß; lb|lbs=n:Pfund; oz=f:Unze(n);
        mph=f:Meile(n) pro Stunde; kmh=Kilometer pro Stunde; U/min|rpm=f:Umdrehung(en) pro Minute; dB=Dezibel;
        px=Pixel; EL=Esslöffel; TL=Teelöffel; Stk=Stück; ct=Cent; °C=Grad Celsius; °F=Grad Fahrenheit; °=Grad;
        ′=f:Minute(n); ″=f:Sekunde(n); %=n:Prozent; ‰=n:Promille"""
    ),
    compass=table("N=Nord; S=Süd; O|E=Ost; W=West"),
    before_code=r"telefon|tel|fax|handy|mobil|hotline|notruf|durchwahl|vorwahl|wählen?|rufen?|code|pin|tan"
    r"|plz"
    r"|postleitzahl|iban|isbn|konto|passwort|\w+nummer|\w+code",
    code_fillers=r"ist|lautet|nummer|sie|die|uns|mich|unter|bitte",
    postcode=r" [A-ZÄÖÜ]",
    numbered=r"kapitel|band|teil|akt|szene|abschnitt|artikel|absatz|anhang|buch|phase|stufe|klasse|typ"
    r"|episode|seite"
    r"|paragraf|gleis|zimmer|raum|platz|linie|version|hartz|tabelle|abbildung",
    rulers=r"Alexander|August|Benedikt|Elisabeth|Ferdinand|Franz|Friedrich|Georg|Gregor|Heinrich|Iwan"
    r"|Johannes|Joseph"
    r"|Karl|Katharina|Konrad|Leo|Leopold|Ludwig|Maria|Maximilian|Napoleon|Nikolaus|Otto|Paul|Peter|Philipp"
    r"|Pius"
    r"|Ramses|Richard|Rudolf|Wilhelm|Charles|Elizabeth|(?:König|Königin|Kaiser|Papst|Zar|Herzog) [A-Z]\w+",
    ruler_ordinals=99,
    before_oblique="von|mit|unter|bei|nach|zu",
    titles=table(
        """Dr=Doktor; Prof=Professor; Hr=Herr; Hrn=Herrn; Fr=Frau; Frl=Fräulein; St=Sankt; Dipl=Diplom;
        Ing=Ingenieur; Mag=Magister; Mr=Mister; Mrs=Missis"""
    ),
    linking=table(
        """z.B=zum Beispiel; d.h=das heißt; bzw=beziehungsweise; ca=circa; vgl=vergleiche; ggf=gegebenenfalls;
        evtl=eventuell; inkl=inklusive; exkl=exklusive; zzgl=zuzüglich; bzgl=bezüglich; bspw=beispielsweise;
        sog=sogenannte; insb|insbes=insbesondere; mind=mindestens; z.T=zum Teil; v.a=vor allem;
        u.U=unter Umständen; i.d.R=in der Regel; z.Zt|zzt=zurzeit; vs=versus; Dr.med=Doktor med; gem=gemäß;
        lt=laut"""
    ),
    before_numbers=table(
        """Nr=Nummer; S=Seite; Abs=Absatz; Art=Artikel; Bd=Band; Kap=Kapitel; Abb=Abbildung; Tab=Tabelle;
        Tel=Telefon; Ziff=Ziffer; Zi=Zimmer; max=maximal; min=minimal; rd=rund"""
    ),
    abbreviations=table(
        """usw=und so weiter; etc=et cetera; u.a=unter anderem; u.Ä|u.ä=und Ähnliches; o.Ä|o.ä=oder Ähnliches;
        u.v.m=und vieles mehr; s.o=siehe oben; s.u=siehe unten; v.Chr=vor Christus; n.Chr=nach Christus;
        Jh|Jhd=Jahrhundert; Str=Straße; Pl=Platz; Nr=Nummer; Tel=Telefon; Abt=Abteilung; Anm=Anmerkung;
        Aufl=Auflage; Hrsg=Herausgeber; Bsp=Beispiel; Fa=Firma; Fam=Familie; geb=geboren; gest=gestorben;
        verh=verheiratet; allg=allgemein; tägl=täglich; mtl=monatlich; jährl=jährlich; engl=englisch;
        dt=deutsch; Hbf=Hauptbahnhof; Bhf=Bahnhof; MwSt=Mehrwertsteuer; Mio=Millionen; Mrd=Milliarden;
        ff=fortfolgende; i.A=im Auftrag; a.D=außer Dienst; m.E=meines Erachtens; z.Hd=zu Händen; Co=Co"""
    ),
    undotted=table("usw=und so weiter; Hbf=Hauptbahnhof; MwSt=Mehrwertsteuer; MfG=mit freundlichen Grüßen"),
    symbols=table(
        """<=kleiner als; >=größer als; ≤=kleiner gleich; ≥=größer gleich; ==gleich; ≠=ungleich; ≈=ungefähr;
        ±=plus minus; ×=mal; ÷=geteilt durch; −=minus; +=plus; &=und; →=nach; √=Wurzel aus; ∞=unendlich; π=Pi;
        §=Paragraf; §§=Paragrafen; ©=Copyright; @=at"""
    ),
    separators=table(
        """.=Punkt; /=Schrägstrich; @=at; -=Bindestrich; _=Unterstrich; :=Doppelpunkt; ?=Fragezeichen;
        ==gleich; &=und; #=Raute; +=plus; %=Prozent; ~=Tilde; \\=Backslash"""
    ),
)
