"""French."""

from sayso_backend.text.locales.schema import Locale, Stops, table, word_set

LOCALE = Locale(
    cldr="fr",
    regions={"BE": {"cldr": "fr_BE"}, "CH": {"cldr": "fr_CH"}},
    stops=Stops(
        openers=word_set(
            """Alors Après Au Aujourd Avec C Ce Cela Ces Cet Cette Comme Dans Depuis Des Donc Elle Elles En
            Enfin Ensuite Et Il Ils J Je L La Le Les Ma Mais Merci Mes Mon Non Nous On Oui Par Pour Puis Quand
            Que Qui Sa Ses Si Son Sur Tout Tu Un Une Vous À Ça"""
        ),
        usually_last=r"\betc$",
        ordinary=r"(?<!\d )(?<!er )\b(?:art|sept|mer|jeu|vol|a|y|an)$|\d ?[a-zA-Z%€]$",
        spaced_quotes=True,
    ),
    respellings=(
        (r"(?<=[eᵉ]) s\.(?!\W*$)|(?<=[eᵉ]) s(?=\.)", " siècle"),
        (r"\b(av|apr?)\. ?J\.?-?C(?:\.(?!\W*$))?", r"\1. Jésus-Christ"),
        (r"\bav\.(?= Jésus)", "avant"),
        (r"\bapr?\.(?= Jésus)", "après"),
        (r"(?<=\d,\d\d) euros\b", " €"),
        (r"\bMe(?= [A-Z][a-z])", "maître"),
        (r"\b(?:2|II)n?d(e?s?)\b", r"second\1"),
    ),
    words=table(
        """.=point; ,=virgule; dot=point; minus=moins; plus=plus; to=à; score=à; between=entre; and=et;
        per=par; over=sur; out of=sur; by=par; times=fois; factor=fois; about=environ; number=numéro;
        version=version; at=à; of=de; ²=au carré; ³=au cube; ^=puissance; hashtag=hashtag; square={} carré(s);
        cubic={} cube(s); ruler={}; price={0} {bare}"""
    ),
    function_words=word_set(
        """a au aux avec ce ces cette comme contre dans de des du elle en entre est et il ils je la le les
        mais me ne non nous on ont ou oui par pas pour que qui sa sans se ses si son sont sur tu un une vous à
        égale était"""
    ),
    decimal=",",
    cardinals=table("=numbering; m=cardinal-masculine; f=cardinal-feminine"),
    ordinals=table("m=ordinal-masculine; f|m before f=ordinal-feminine"),
    polish=(
        (r"\b(cent|mille)-et-", r"\1 "),
        (r"-et-", " et "),
        (r"\bde (?=[aeiouyéh](?!ertz|ect))", "d'"),
    ),
    decimals_as_number=3,
    singular_below_two=True,
    feminine=r"(?!(?:musée|lycée|trophée|côté|été|comité|traité|invité|député|silence|squelette)s?$)"
    r"(?:.*(?:[tsx]ion|té|ée|ette|elle|[ae]nce|ure|ise|ie|ine|ade|ude|esse|euse|aison|ière|onne|ille|ole)"
    r"|femme|page|place|minute|seconde|nuit|foi|chambre|pomme|tasse|pièce|table|porte|classe|équipe|carte"
    r"|lettre"
    r"|rue|voix|part|partie|chose|guerre|république|étape|boîte|cuillère|tranche|langue|fleur)s?",
    scales=table(
        """k|K|mille=mille; M|million|millions=million(s); Md|Mds|Mrd|milliard|milliards=milliard(s)"""
    ),
    ordinal_suffixes=table("er|ers|ᵉʳ|e|es|ᵉ|è|ème|èmes|eme|ième|ièmes|ieme=m; re|res|ère|ères|ere|ʳᵉ=f"),
    before_rating=r"notes?|notée?|eu|obtenu|moyenne|page|étape",
    parts=table("2=demi(s); 3=tiers; 4=quart(s)"),
    part=lambda _, __, ordinal: f"{ordinal}(s)",
    fractions=table(
        """mixed={whole} et {fraction}; and a half m=demi; and a half f=demie; half f=une demi;
        half of m=un demi-{unit}; half of f=une demi-{unit}; of={fraction} de {unit};
        mixed of={counted} et {fraction}"""
    ),
    months=table(
        """janv|jan=janvier; févr|fév=février; mars=mars; avr=avril; mai=mai; juin=juin; juil|juill=juillet;
        août=août; sept=septembre; oct=octobre; nov=novembre; déc=décembre"""
    ),
    weekdays=table("lun=lundi; mar=mardi; mer=mercredi; jeu=jeudi; ven=vendredi; sam=samedi; dim=dimanche"),
    dates=table("day first={day} {month}; day first year={date} {year}; month year={month} {year}"),
    before_date=r"le|du|au",
    before_time=r"à|vers|dès",
    hour_signs=r"h|heures?",
    clock=table("whole|late|bare={hours}; early minutes|minutes={hours} {minute}; minute gender=f"),
    currencies=table(
        """$=dollar(s),cent(s); USD=dollar(s) américain(s),cent(s); CAD=dollar(s) canadien(s),cent(s);
        EUR=euro(s),centime(s); GBP=f:livre(s),pen(ny/ce); CHF=franc(s) suisse(s),centime(s); JPY=yen(s);
        CNY=yuan(s); INR=f:roupie(s); RUB=rouble(s); KRW=won(s); BRL=réa(l/ux),centavo(s);
        AUD=dollar(s) australien(s),cent(s); XOF=franc(s) C-F-A-; MAD=dirham(s); BTC=bitcoin(s)"""
    ),
    currency_signs=table("FCFA=XOF"),
    prefixes=table(
        "n=nano; µ=micro; m=milli; c=centi; d=déci; h=hecto; k=kilo; M=méga; G=giga; T=téra; P=péta"
    ),
    units=table(
        """m=mètre(s); g=gramme(s); l=litre(s); s|sec=f:seconde(s); min|mn=f:minute(s); h=f:heure(s);
        W=watt(s); Wh=wattheure(s); V=volt(s); A=ampère(s); Ah=ampère(s)-heure(s); Hz=hertz; o|B=octet(s);
        bit=bit(s); bps=bit(s) par seconde; J=joule(s); Pa=pascal(s); cal=f:calorie(s); N=newton(s); Ω=ohm(s);
        bar=bar(s); mol=f:mole(s); K=kelvin(s); t=f:tonne(s); ha=hectare(s); ft=pied(s); lb|lbs=f:livre(s);
        oz=f:once(s); mph=mile(s) par heure; tr/min=tour(s) par minute; dB=décibel(s); px=pixel(s);
        ch=cheva(l/ux); °C=degré(s) Celsius; °F=degré(s) Fahrenheit; °=degré(s); ′=f:minute(s);
        ″=f:seconde(s); %=pour cent; ‰=pour mille"""
    ),
    compass=table("N=nord; S=sud; E=est; O|W=ouest"),
    before_code=r"téléphone|tél|fax|portable|code(?! postal)|pin|compte|carte|commande|référence|isbn|iban"
    r"|siret",
    code_fillers=r"est|le|au|numéro|de|secret",
    phone=r"0\d(?:\.\d\d){4}|\(?\d{3}\)?[- ]\d{3}-\d{4}",
    phone_pairs=True,
    numbered=r"chapitre|tome|volume|partie|acte|scène|article|titre|livre|section|phase|niveau|type|annexe"
    r"|épisode"
    r"|page|ligne|version|an|vatican",
    rulers=r"Albert|Alexandre|Benoît|Catherine|Charles|Clément|Édouard|Élisabeth|Elisabeth|Elizabeth"
    r"|François|Frédéric"
    r"|George|Grégoire|Guillaume|Hassan|Henri|Jean|Léon|Léopold|Louis|Mohammed|Napoléon|Nicolas|Paul"
    r"|Philippe|Pie"
    r"|Pierre|Ramsès|Richard",
    ruler_ordinals=1,
    numeral_suffixes=r"(?<=\bI)(?:er|re|ère)|(?<!\bI)(?:e|è|ème)|ᵉʳ?",
    titles=table(
        """M=Monsieur; MM=Messieurs; Mr=Monsieur; Mme=Madame; Mmes=Mesdames; Mlle=Mademoiselle;
        Mlles=Mesdemoiselles; Dr=docteur; Pr|Prof=professeur; Mgr=Monseigneur; St=Saint; Ste=Sainte"""
    ),
    linking=table(
        """p.ex|par ex=par exemple; c.-à-d|c-à-d|càd=c'est-à-dire; cf=confer; vs=versus; av=avenue; apr=après;
        boul=boulevard"""
    ),
    before_numbers=table(
        """no=numéro; p=page; pp=pages; chap=chapitre; art=article; vol=volume; t=tome; fig=figure;
        tél=téléphone; env=environ; al=alinéa; max=maximum; min=minimum"""
    ),
    abbreviations=table(
        """etc=et cetera; env=environ; tél=téléphone; ex=exemple; éd=édition; hab=habitants; dép=département;
        bât=bâtiment; appt=appartement; réf=référence; arr=arrondissement; pl=place; s.v.p=s'il vous plaît"""
    ),
    undotted=table(
        """etc=et cetera; Mme=Madame; Mlle=Mademoiselle; bd=boulevard; Cie=compagnie; svp|SVP=s'il vous plaît;
        stp=s'il te plaît; rdv|RDV=rendez-vous; et/ou=et ou"""
    ),
    symbols=table(
        """<=inférieur à; >=supérieur à; ≤=inférieur ou égal à; ≥=supérieur ou égal à; ==égale;
        ≠=différent de; ≈=environ; ±=plus ou moins; ×=fois; ÷=divisé par; −=moins; +=plus; &=et; →=vers;
        √=racine carrée de; ∞=l'infini; π=pi; §=paragraphe; ©=copyright; @=arobase"""
    ),
    separators=table(
        """.=point; /=slash; @=arobase; -=tiret; _=tiret bas; :=deux-points; ?=point d'interrogation; ==égale;
        &=et; #=dièse; +=plus; %=pour cent; ~=tilde; \\=antislash"""
    ),
)
