"""Prices."""

import re

from sayso_backend.text.locales.schema import noun, table
from sayso_backend.text.rules import Match, Rule, any_of
from sayso_backend.text.written.measures import Units
from sayso_backend.text.written.numbers import START, Numbers

_SIGNS = table(
    """$=$; US$|U$S|$US=USD; A$|AU$=AUD; C$|CA$=CAD; NZ$=NZD; HK$=HKD; S$=SGD; MX$=MXN; R$=BRL; €=EUR; £=GBP;
    ¥|￥=JPY; RMB=CNY; ₹=INR; ₩=KRW; ₽=RUB; ₺=TRY; ₴=UAH; ₪=ILS; ₦=NGN; ₱=PHP; ฿=THB; ₫=VND; ₿=BTC; zł=PLN"""
)
_ALSO_WORDS = ("PHP", "TRY")


def money(numbers: Numbers, units: Units) -> list[Rule]:
    locale = numbers.locale
    words = locale.words
    codes = (
        {code: code for code in locale.currencies if code not in _ALSO_WORDS}
        | _SIGNS
        | dict(locale.currency_signs)
    )
    by_code = {code: [noun(part) for part in entry.split(",")] for code, entry in locale.currencies.items()}
    currencies = {sign: by_code[code] for sign, code in codes.items() if code in by_code}
    by_name = {name: nouns for nouns in by_code.values() for name in (nouns[0].one, nouns[0].many)}
    scales = {written: noun(entry) for written, entry in locale.scales.items()}

    def price(match: Match) -> str:
        found = match.groupdict()
        unit, *hundredth = currencies[found.get("code") or match["sign"]]
        if found.get("named") and found["named"] not in (unit.one, unit.many):  # "$50 pesos"
            unit, *hundredth = by_name[found["named"]]
        written, singular = match["number"], numbers.is_attributive(match)
        if locale.decimal == "," and "$" in match["sign"] and re.fullmatch(r"[1-9]\d{0,2},\d{3}", written):
            written = written.replace(",", "")  # American grouping, not three decimal places
        whole, _, places = numbers.parts(written)
        places = found.get("cents") or places
        if scale := scales.get(found.get("scale") or ""):
            name = unit.one if singular else unit.many
            is_noun = scale.one != scale.many  # "millones de euros", but "mil euros"
            said = f"{numbers.counted(written, scale)} {numbers.of(name) if is_noun else name}"
        elif len(places) not in (1, 2) or not hundredth:
            said = numbers.counted(written, unit, singular=singular)
        else:
            large = numbers.counted(
                written if "cents" in found else written[: -len(places) - 1] or "0", unit, singular=singular
            )
            places = places.ljust(2, "0")
            small = numbers.counted(places, hundredth[0], singular=singular)
            if not int(places):
                said = large
            elif not whole.strip("0"):
                said = small
            else:
                said = words["price"].format(large, small, bare=numbers.cardinal(int(places)))
        return said + units.per(match)

    def span(match: Match) -> str:
        """The unit is said once, at the end: "$5-10" is "five to ten dollars"."""
        if not match["scale"] and len(numbers.parts(match["number"])[2]) == 2:
            return f"{match['sign']}{match['number']} {words['to']} {match['sign']}"
        written, scale = match["number"], match["scale"]
        first = numbers.counted(written, scales[scale]) if scale else numbers.number(written)
        return f"{first} {words['to']} {match['sign']}"

    sign = rf"(?P<sign>{any_of(currencies)})"
    number = rf"(?P<number>{numbers.pattern})"
    short = any_of(written for written in scales if len(written) < 3)
    long = any_of(written for written in scales if len(written) > 1 or written in "MBk")
    scale = rf"(?: ?(?P<scale>(?<! ){short}|{long})\b(?:\.(?= ?{any_of(currencies)}| [a-z])(?<!\w{{5}}\.))?)?"
    named = rf"(?P<named>{any_of(by_name)})"
    code = any_of(code for code in currencies if code in locale.currencies and code != "$")
    prefix = r"(?<!\w)(?<!\d )"
    return [
        (r"(?<=\d)[.,][-–—]{1,2}(?!\w)", ""),  # "5,- €"
        (rf"{START}(?P<number>\d++)(?P<sign>€)(?P<cents>\d\d){units.per_pattern}(?!\w)", price),
        (rf"(?<!\w){sign}{number}{scale}(?:[-–]| [-–] (?=(?P=sign)))(?P=sign)?(?=\d)", span),
        (rf"(?<=\d)( ?{sign}) ?[-–] ?(?=\d)", rf"\1 {words['to']} "),
        (
            rf"(?:{prefix}|(?<=\d )(?=\W\d)){sign} ?{number}{scale}"
            rf"(?: (?P<code>{code})\b| {named}\b)?{units.per_pattern}(?!\w)",
            price,
        ),
        (rf"(?<=\d)[-–](?={numbers.pattern}{scale} ?{sign})", f" {words['to']} "),
        (
            rf"{START}{number}{scale}(?: {words['of']})? ?{sign}"
            rf"(?: (?P<code>{code})\b)?{units.per_pattern}(?!\w)",
            price,
        ),
    ]
