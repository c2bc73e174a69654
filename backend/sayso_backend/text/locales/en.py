"""English. American usage is the default."""

from sayso_backend.text.locales.schema import Locale, Stops, table, word_set

_STATES = table(
    """AL=Alabama; AK=Alaska; AZ=Arizona; AR=Arkansas; CA=California; CO=Colorado; CT=Connecticut;
    DE=Delaware; FL=Florida; GA=Georgia; HI=Hawaii; ID=Idaho; IL=Illinois; IN=Indiana; IA=Iowa; KS=Kansas;
    KY=Kentucky; LA=Louisiana; ME=Maine; MD=Maryland; MA=Massachusetts; MI=Michigan; MN=Minnesota;
    MS=Mississippi; MO=Missouri; MT=Montana; NE=Nebraska; NV=Nevada; NH=New Hampshire; NJ=New Jersey;
    NM=New Mexico; NY=New York; NC=North Carolina; ND=North Dakota; OH=Ohio; OK=Oklahoma; OR=Oregon;
    PA=Pennsylvania; RI=Rhode Island; SC=South Carolina; SD=South Dakota; TN=Tennessee; TX=Texas; UT=Utah;
    VT=Vermont; VA=Virginia; WA=Washington; WV=West Virginia; WI=Wisconsin; WY=Wyoming"""
)
_STREETS = table(
    """St=Street; Dr=Drive; Ave=Avenue; Blvd=Boulevard; Rd=Road; Ln=Lane; Ct=Court; Pl=Place; Sq=Square;
    Pkwy=Parkway; Hwy=Highway; Ter=Terrace; Cir=Circle; Expy=Expressway; Fwy=Freeway"""
)
_COMPASS = table("N=north; S=south; E=east; W=west; NE=northeast; NW=northwest; SE=southeast; SW=southwest")
_STREET = "|".join([*_STREETS, *_STREETS.values(), "Way", "Broadway"])
_NAME = r"(?:[A-Z]\w*\.? |\d+(?:st|nd|rd|th) )"
# A house number and a name, or a name that does not open its sentence: "12 Elm Dr.", "on Baker St."
_STREET_NAME = rf"(?:\d[A-Z]? {_NAME}{{1,3}}|\d(?:st|nd|rd|th) |\b(?:on|at|in|to|of|down|and) [A-Z]\w+ )"
_CURRENCIES = table(
    """$=dollar(s),cent(s); USD=U-S dollar(s),cent(s); AUD=Australian dollar(s),cent(s);
    CAD=Canadian dollar(s),cent(s); NZD=New Zealand dollar(s),cent(s); HKD=Hong Kong dollar(s),cent(s);
    SGD=Singapore dollar(s),cent(s); EUR=euro(s),cent(s); GBP=pound(s),pen(ny/ce); JPY=yen; CNY=yuan;
    INR=rupee(s),pais(a/e); KRW=won; RUB=rouble(s),kopek(s); BRL=rea(l/is),centavo(s);
    CHF=Swiss franc(s),centime(s); MXN=Mexican peso(s),centavo(s); SEK=Swedish kron(a/or);
    NOK=Norwegian krone(r); DKK=Danish krone(r); PLN=zloty(s); TRY=lira; UAH=hryvnia(s); ILS=shekel(s);
    NGN=naira; PHP=peso(s); THB=baht; VND=dong; ZAR=rand; AED=dirham(s); BTC=bitcoin"""
)

LOCALE = Locale(
    cldr="en",
    regions={
        "GB IE AU NZ ZA IN": {
            "month_first": False,
            "cardinals": table("|m|f=cardinal-verbose"),
            "ordinals": table("m=ordinal-verbose"),
        }
    },
    stops=Stops(
        openers=word_set(
            """A After All Also An And Are As At Because Before But By Can Did Do For He Her Here His How
            However I If In Is It Its Let Many Most My No Now On Once Our Please See She Since So Some That
            The Their Then There These They This Those Today We What When Where While Who Why With Yes Yet You
            Your"""
        ),
        usually_last=r"\betc$|(?:\d ?|\b)(?i:[ap]\.m)$|\d ?(?:ft|in|lbs?|oz|mi|yd|min|secs?|hrs?|gal|tsp"
        r"|tbsp|sq|mos?|wks?|yrs?|[pq]t|k[gm]|[cm]m)$",
        carries_on=r"\w+day|[A-Z]{1,3}T|UTC|Eastern|Central|Pacific|Mountain",
        ordinary=r"\b[a-z]+ I$|(?i:\b(?:plan|vitamin|option|grade|type|point|appendix) )[A-Z]$"
        r"|(?:\b(?:said|says?|is|was|or)|,) no$|°[CF]$|\d ?[a-zA-Z]$(?<![apNSEW])|[/-]\w$",
        street=rf"{_STREET_NAME}(?:St|Dr)$",
        maybe_last=word_set("Rs Ct Pl Sq Ter Cir cu fl"),
        unlisted=False,
    ),
    respellings=(
        *(
            (rf"(?<=\d ){short}\.?(?= {_NAME}{{1,2}}(?:{_STREET})\b)", name.title())
            for short, name in _COMPASS.items()
        ),
        *(
            (rf"({_STREET_NAME}){short}\b(?:\.(?!\W*$))?", rf"\1{name}")
            for short, name in _STREETS.items()
            if short in ("St", "Dr", "Ct", "Pl", "Sq", "Ter", "Cir")
        ),
        (r"\bSt(?:(?=\.\W*$)|\.(?= [a-z]|,))", "Street"),
        *(
            (rf"\b((?:{_STREET})\.? ){short}\b", rf"\1{_COMPASS[short]}")
            for short in ("NE", "NW", "SE", "SW")
        ),
        (r"(?<=[a-z] )v\.?(?= [A-Z])", "versus"),
        (r"\bWW ?(?:II|2)\b", "World War 2"),
        (r"\bWW ?[I1]\b", "World War 1"),
        (r"\b9/11\b(?!/)", "nine eleven"),
        (r"(?<=[\dm.]) ?[-–] ?(?=(?:noon|midnight|present)\b)(?<![a-z]{2}[-–])(?<![a-z]{2} [-–] )", " to "),
        (r"\b12:00(?= (?:noon|midnight))", "12"),
        (r"\bNo(?= \d{1,3}\b(?![-,.]\d|[-%]| [a-z]))", "Number"),
        (r"\b(50|20)[/-]\1\b(?![/-])", r"\1 \1"),
        (r"\b401 ?\(?[kK]\b\)?", "four oh one K"),
        (r"\b(\d)['′] ?(\d\d?)(?:\"|″|''|\b(?![.'′]))", r"\1 foot \2"),
        (r"(?<=\d) ?in\.(?= [a-z\d])|(?<=\d)in\b|(?<=\d) in(?=\.?$|[,)]| [x×] )", " inch"),
        (r'^([^"]*\d)(?:"|″)(?<!\d\d\d\d")(?![^"]*"$)(?<![′\']\d\d.)(?<![′\']\d.)(?![NSEW])', r"\1 inch"),
        (r"\b(sq|cu|fl)\. ?(?=ft|mi|in|m|km|yd|oz)", r"\1 "),
        (r"(?<![\w.])(\d\d?)p\b", r"\1 pence"),
        (r"(?<![\d,.])\b([1-9])([1-9]\d)(?= (?:A\.?D|B\.?C|B?CE)\b)", r"\1 \2"),  # a year, in pairs
        (r"\bAD(?= ?\d)|(?<=\d )AD\b", "A-D"),
        (r"(?<=\d )(B)(C)\b|(?<=\d )(C)(E)\b", r"\1\3-\2\4"),
        (r"\b([A-G])(?:#|♯)", r"\1 sharp"),
        (r"\b([A-G])♭", r"\1 flat"),
        (r"\bA\.D\b(?:\.(?!\W*$))?", "A-D"),
        (r"(?<=\d )B\.C\b(?!\.E)(?:\.(?!\W*$))?", "B-C"),
        (r"(?<!\w)\$(?=[A-Z]{1,5}\b)", ""),  # a stock's ticker
        (r"\b0(\d)00(?= ?(?:hours|hrs)\b)", r"oh \1 hundred"),
        (r"(?<=\b\d\d) ?y/?o\b|(?<=\b\d) ?y/?o\b", " year old"),
        # Sounds that a voice would spell out.
        (r"\b([Ss])s*h{2,}\b", r"\1hush"),
        (r"\b([BbGg])r{2,}\b", r"\1urr"),
        (r"\b[Mm]m+-?hm+\b", "um-hum"),
        (r"\b(?:[Mm]m{2,}|[Hh]m{3,})\b", "hmm"),
        (r"\b([Pp])f{2,}t?\b", r"\1iff"),
    ),
    words=table(
        """.=point; ,=comma; dot=dot; minus=minus; plus=plus; to=to; score=to; between=between; and=and;
        per=per; over=over; out of=out of; by=by; times=times; factor=times; about=about; number=number;
        version=version; at=at; of=; ²=squared; ³=cubed; ^=to the power of; hashtag=hashtag; oh=oh;
        hundred=hundred; square=square {}; cubic=cubic {}; ruler=the {}; price={} and {}; decade=s"""
    ),
    function_words=word_set(
        """a about all am an and any are as at be been but by can could did do does don't each for from get go
        had has have he her here him his how i if in into is it's just me more must my never no not now of off
        on or our out over per please said she should so stop than that the their them then there they this
        those to too up very was we were what when where which why will with would yes you your"""
    ),
    decimal=".",
    cardinals=table("|m|f=cardinal"),
    ordinals=table("m=ordinal"),
    years="numbering-year",
    polish=((r"\boh-", "oh "), (",", ""), (r"\ba (?=[aio]|hour)", "an ")),
    attributive=True,
    longest_amount=9,
    counted=r"(?!(?:is|was|has|as|his|its|this|thus|us)\b)[a-z]+(?<!s)s|people|men|women|children|feet",
    scales=table(
        """k|K|thousand=thousand; m|M|mm|MM|mn|mln|million|Million=million;
        b|B|bn|Bn|bln|billion|Billion=billion; t|T|tn|trillion|Trillion=trillion; lakh|lakhs=lakh;
        cr|crore|crores=crore"""
    ),
    ordinal_suffixes=table("st|nd|rd|th|ST|ND|RD|TH|ˢᵗ|ⁿᵈ|ʳᵈ|ᵗʰ=m"),
    before_rating=r"rated|rating|scored?|got|page|step|gave it|give it",
    parts=table("2=hal(f/ves); 4=quarter(s)"),
    part=lambda _, __, ordinal: ordinal.removeprefix("one ") + "(s)",
    fractions=table(
        """mixed={whole} and {fraction}; one in mixed=a; half of m=half a {unit}; of={fraction} of a {unit};
        mixed of={whole} and {fraction} {units}"""
    ),
    months=table(
        """Jan=January; Feb=February; Mar=March; Apr=April; May=May; Jun=June; Jul=July; Aug=August;
        Sep|Sept=September; Oct=October; Nov=November; Dec=December"""
    ),
    weekdays=table(
        """Mon=Monday; Tue|Tues=Tuesday; Wed=Wednesday; Thu|Thur|Thurs=Thursday; Fri=Friday; Sat=Saturday;
        Sun=Sunday"""
    ),
    month_first=True,
    ordinal_days=True,
    dates=table(
        """day first=the {day} of {month}; month first={month} {day}; year={date}, {year};
        day first year={date} {year}; month year={month} {year}; link=of"""
    ),
    before_date=r"on|due|until|till|dated|since|born|expires|\w+day,?",
    before_year=r"in|since|until|till|before|after|circa|year|born|died|established|early|late|mid|summer"
    r"|winter"
    r"|spring|fall|autumn|A-D|copyright|©",
    before_time=r"at|by|until|till|from|to|before|after",
    hour_signs=r"hrs|hours|o'clock",
    clock=table(
        """whole={hour} o'clock; late={hour} hundred; early minutes={hour} oh {minute};
        minutes={hour} {minute}; bare={hour}; am=A-M; pm|night=P-M"""
    ),
    currencies=_CURRENCIES,
    currency_signs=table("Rs|Rs.=INR"),
    prefixes=table(
        "n=nano; µ=micro; m=milli; c=centi; d=deci; h=hecto; k=kilo; M=mega; G=giga; T=tera; P=peta"
    ),
    units=table(
        """m=meter(s); g=gram(s); l=liter(s); s|sec|secs=second(s); min|mins=minute(s); h|hr|hrs=hour(s);
        wk|wks=week(s); mo|mos=month(s); yr|yrs=year(s); W=watt(s); Wh=watt hour(s); V=volt(s); A=amp(s);
        Ah=amp hour(s); Hz=hertz; B=byte(s); bit=bit(s); bps=bit(s) per second; J=joule(s); Pa=pascal(s);
        cal=calorie(s); N=newton(s); Ω=ohm(s); kΩ=kilohm(s); bar=bar(s); mol=mole(s); eV=electron volt(s);
        Sv=sievert(s); K=kelvin; t=ton(s); ha=hectare(s); mi=mile(s); yd|yds=yard(s); ft=f(oo/ee)t;
        inch=inch(es); sq ft|sqft=square f(oo/ee)t; sq mi=square mile(s); sq m|sqm=square meter(s);
        sq km=square kilometer(s); sq in|in²=square inch(es); cu ft=cubic f(oo/ee)t; cc=cubic centimeter(s);
        lb|lbs=pound(s); oz=ounce(s); fl oz=fluid ounce(s); gal=gallon(s); qt=quart(s); pt|pts=point(s);
        cup=cup(s); tsp=teaspoon(s); tbsp|Tbsp=tablespoon(s); kgs=kilogram(s); kms=kilometer(s);
        mcg=microgram(s); mph=mile(s) per hour; kph|kmh=kilometer(s) per hour; mpg=mile(s) per gallon;
        kn|kt|kts=knot(s); rpm=revolution(s) per minute; bpm=beat(s) per minute; fps=frame(s) per second;
        wpm=word(s) per minute; dpi=dot(s) per inch; psi=pound(s) per square inch; ppm=part(s) per million;
        mmHg=millimeter(s) of mercury; atm=atmosphere(s); hp=horsepower; Nm=newton meter(s); dB=decibel(s);
        px=pixel(s); MP=megapixel(s); lm=lumen(s); IU=international unit(s); KiB=kibibyte(s); MiB=mebibyte(s);
        GiB=gibibyte(s); TiB=tebibyte(s); °C=degree(s) Celsius; °F=degree(s) Fahrenheit; °=degree(s);
        ′=minute(s); ″=second(s); %|pct=percent; ‰=per mille; ¢=cent(s)"""
    ),
    compass=_COMPASS,
    before_code=r"call|called|calling|dial|dialed|text|phone|telephone|tel|fax|mobile|cell|hotline|extension"
    r"|code"
    r"|passcode|password|pin|otp|zip|postcode|account|acct|order|tracking|id|serial|ticket|confirmation"
    r"|reference|ref"
    r"|invoice|card|ssn|security|isbn|cvv|routing|policy|passport|licen[cs]e|plate|ending|box",
    code_fillers=r"is|was|number|code|id|me|us|him|her|them|at|on|to|(?-i:[A-Z]+)|in(?<=ending in)|with"
    r"(?<=ending with)",
    phone=r"(?:1[-. ])?(?:\(\d{3}\) ?|\d{3}[-.])\d{3}[-. ]\d{4}|(?:1 )?\d{3} \d{3}[- ]\d{4}|\d{3}-\d{4}"
    r"(?<!00)"
    r"|\d{5}-\d{4}(?<!000)",
    phone_words=table("800=eight hundred"),
    before_pairs=r"room|flight|route|suite|apartment|highway|interstate|gate|boeing|form",
    after_pairs=rf"[A-Z]? {_NAME}{{0,3}}(?:{_STREET})\b",
    numbered=r"act|appendix|article|book|canto|category|chapter|class|division|episode|figure|grade|level"
    r"|mark|part"
    r"|phase|psalm|scene|schedule|section|stage|table|tier|title|type|volume|war|super bowl|apollo|vatican",
    rulers=r"Albert|Alexander|Alfonso|Benedict|Boniface|Carl|Catherine|Charles|Christian|Clement|Constantine"
    r"|Darius"
    r"|Edward|Elizabeth|Felipe|Ferdinand|Francis|Frederick|George|Gregory|Gustav|Henry|Innocent|Isabella"
    r"|Ivan|James"
    r"|John|Joseph|Leo|Leopold|Louis|Mary|Mehmed|Napoleon|Nicholas|Otto|Paul|Peter|Philip|Pius|Ramesses"
    r"|Ramses"
    r"|Richard|Robert|Thutmose|Urban|Wilhelm|William|(?:King|Queen|Pope|Emperor|Empress|Tsar|Sultan"
    r"|Prince) [A-Z]\w+",
    ruler_ordinals=99,
    numeral_as_word=r"I (?!(?:of|is|and|in|to|began|ended|has|covers|reigned|trials?|diabetes)\b)",
    titles=table(
        """Mr=Mister; Mrs=Missus; Ms=Miz; Mx=Mix; Messrs=Messers; Mme=Madame; Mlle=Mademoiselle; Dr=Doctor;
        Drs=Doctors; Prof=Professor; St=Saint; Mt=Mount; Ft=Fort; Rev=Reverend; Fr=Father; Msgr=Monsignor;
        Hon=Honorable; Pres=President; Gov=Governor; Sen=Senator; Rep=Representative; Amb=Ambassador;
        Gen=General; Col=Colonel; Maj=Major; Capt=Captain; Cmdr|Cdr=Commander; Lt=Lieutenant; Sgt=Sergeant;
        Cpl=Corporal; Pvt=Private; Adm=Admiral; Brig=Brigadier; Det=Detective; Insp=Inspector;
        Supt=Superintendent; Atty=Attorney"""
    ),
    linking=table("e.g=for example; i.e=that is; vs=versus; cf=compare; viz=namely; approx=approximately"),
    before_numbers=table(
        """no=number; nos=numbers; p|pg=page; pp=pages; vol=volume; vols=volumes; ch|chap=chapter; fig=figure;
        figs=figures; eq=equation; sec=section; para=paragraph; art=article; ext=extension; apt=apartment;
        ste=suite; rm=room; rte=route; pt=part; op=opus; ver=version; ref=reference; tel=telephone;
        ca|c=circa; est=established; max=maximum; min=minimum"""
    ),
    abbreviations=table(
        """Jr=Junior; Sr=Senior; Inc=Incorporated; Ltd=Limited; Corp=Corporation; Co=Company; Bros=Brothers;
        Esq=Esquire; dept=department; Univ=University; govt=government; assn|assoc=association;
        asst=assistant; mgr=manager; intl=international; natl=national; bldg=building; Ave=Avenue;
        Blvd=Boulevard; Rd=Road; Ln=Lane; Hwy=Highway; Pkwy=Parkway; misc=miscellaneous; incl=including;
        excl=excluding; esp=especially; avg=average; appt=appointment; acct=account; attn=attention;
        qty=quantity; amt=amount; et al=and others; etc=et cetera; Ph.D=P-H-D; Calif=California; Fla=Florida;
        Feb=February; Aug=August; Sept=September; Oct=October; Nov=November; Dec=December; Tues=Tuesday;
        Thurs=Thursday; Fri=Friday"""
    ),
    undotted=table(
        """vs=versus; etc=et cetera; approx=approximately; Jr=Junior; Sr=Senior; Ltd=Limited; Ave=Avenue;
        Blvd=Boulevard; Rd=Road; Ln=Lane; Hwy=Highway; Pkwy=Parkway; Apt=Apartment; govt=government;
        dept=department; PhD=P-H-D; w/o=without; w/=with; b/c=because; c/o=care of; and/or=and or;
        N/A|n/a=N-A"""
    ),
    symbols=table(
        """<=less than; >=greater than; ≤=less than or equal to; ≥=greater than or equal to; ==equals;
        ≠=is not equal to; ≈=approximately; ±=plus or minus; ×=times; ÷=divided by; −=minus; +=plus; &=and;
        →=to; √=the square root of; ∞=infinity; π=pi; ∑=the sum of; ∫=the integral of; §=section; §§=sections;
        ¶=paragraph; ©=copyright; @=at"""
    ),
    separators=table(
        """.=dot; /=slash; @=at; -=dash; _=underscore; :=colon; ?=question mark; ==equals; &=and; #=hash;
        +=plus; %=percent; ~=tilde; \\=backslash"""
    ),
    states=_STATES,
)
