"""Numbers with units."""

import re
from dataclasses import replace

from sayso_backend.text.locales.schema import Locale, Noun, noun, table
from sayso_backend.text.rules import Match, Rule, after, any_of
from sayso_backend.text.written.numbers import START, Numbers

# The prefixes that each unit is met with. Any other pairing is more likely a word or a name.
_PREFIXED = table(
    """m=kdcmµn; g=kmµn; l=hdcmµ; s=mµn; W=mkMGT; Wh=kMGT; V=mk; A=mµ; Ah=m; Hz=kMGT; B=kMGTP; bit=kMG;
    bps=kMG; J=kM; Pa=hkMG; cal=k; N=k; Ω=kM; bar=m; mol=mµ; eV=kMGT; Sv=mµ; o=kMGT"""
)
_SPELLINGS = table(
    """L=l; mL=ml; dL=dl; cL=cl; µL=µl; KB|kb=kB; mb=MB; gb=GB; tb=TB; Kb=kbit; Mb=Mbit; Gb=Gbit; Kbps=kbps;
    mbps=Mbps; Kg|KG=kg; Km|KM=km; KW|kw=kW; KWh|kwh=kWh; hz=Hz; KHz|khz=kHz; mhz|Mhz=MHz; ghz|Ghz=GHz;
    mah=mAh; Ko=ko; Kcal=kcal; db=dB; ºC|° C|º C|°c=°C; ºF|° F|º F|°f=°F; Km/h=km/h; MPH=mph; RPM=rpm"""
)
_ONLY_SPACED = (
    "A",
    "B",
    "J",
    "K",
    "N",
    "t",
    "o",
)  # joined to a number, these letters label things: "4K", "12A"


class Units:
    """A language's names for units, with their prefixes and powers."""

    def __init__(self, locale: Locale) -> None:
        self._words = locale.words
        own = {symbol: noun(entry) for symbol, entry in locale.units.items()}
        names = {
            prefix + symbol: _named(own[symbol], locale.prefixes[prefix] + "{}")
            for symbol, prefixes in _PREFIXED.items()
            if symbol in own
            for prefix in prefixes
        } | own
        for symbol in {"m", "km", "cm", "dm", "mm", "ft", "mi", "yd"} & names.keys():
            for powers, template in (("²2", "square"), ("³3", "cubic")):
                names |= {symbol + power: _named(names[symbol], locale.words[template]) for power in powers}
        names |= {symbol.replace("µ", "μ"): name for symbol, name in names.items()}  # the sign, and Greek mu
        self._names = {
            written: names[symbol] for written, symbol in _SPELLINGS.items() if symbol in names
        } | names
        self.pattern = any_of(self._names)
        self.by_name = {name: unit for unit in self._names.values() for name in (unit.one, unit.many)}
        self.per_pattern = rf"(?P<per>(?: ?/ ?{self.pattern}²?(?!\w)|/[^\W\d]{{3,}}\b){{0,2}})"

    def __getitem__(self, symbol: str) -> Noun:
        """A unit by its symbol or its name."""
        return self._names.get(symbol) or self.by_name[symbol]

    def per(self, match: Match) -> str:
        """The words for a match of `per_pattern`: "/h" is " per hour"."""
        said = ""
        for symbol in map(str.strip, match["per"].split("/")[1:]):
            squared = symbol.endswith("²") and symbol not in self._names
            symbol = symbol[:-1] if squared else symbol
            name = self._names[symbol].one if symbol in self._names else symbol
            said += f" {self._words['per']} {name}" + f" {self._words['²']}" * squared
        return said


def _named(unit: Noun, template: str) -> Noun:
    """A unit inside a template such as "kilo{}" or "{} cuadrado(s)"."""
    frame = noun(template)
    joins = bool(re.search(r"\w\{", template))
    one, many = (name[0].lower() + name[1:] if joins else name for name in (unit.one, unit.many))
    return replace(unit, one=frame.one.format(one), many=frame.many.format(many))


def measures(numbers: Numbers, units: Units) -> list[Rule]:
    locale = numbers.locale
    scales = {written: noun(entry) for written, entry in locale.scales.items()}
    long_scales = any_of(written for written in scales if len(written) > 2)

    def measure(match: Match) -> str:
        symbol, gap = match["unit"], match["gap"]
        rest = after(match)
        if symbol in _ONLY_SPACED and (gap != " " or re.match(r" [A-Z\d]|\.\w", rest)):
            return match[0]
        if len(symbol) == 1 and symbol.islower() and not gap and re.match(" ?[+=]", rest):
            return match[0]  # a formula's variable
        unit = units[symbol]
        if match["scale"]:
            said = f"{numbers.counted(match['number'], scales[match['scale']])} {numbers.of(unit.many)}"
        else:
            said = numbers.counted(
                match["number"], unit, singular=gap == "-" or numbers.is_attributive(match)
            )
        return said + units.per(match)

    def position(match: Match) -> str:
        parts = zip(match.group(1, 2, 3), "°′″", strict=True)
        said = " ".join(numbers.counted(count, units[sign]) for count, sign in parts if count)
        return f"{said} {locale.compass[match[4]]}" if match[4] else said

    def scaled(match: Match) -> str:
        return numbers.counted(match["number"], scales[match["scale"]])

    number = rf"{START}(?P<number>{numbers.pattern})"
    angle, compass = r"(\d{1,3}(?:[.,]\d++)?)", any_of(locale.compass)
    return [
        (r"(?<=m)\^([23])\b", 1),
        (
            rf"{START}{angle}[°º] ?(?=\d[\d.,]*['′]|{compass}\b)(?:{angle}['′](?: ?{angle}(?:[\"″]|''))?)?"
            rf"(?: ?({compass})\b)?",
            position,
        ),
        (
            rf"{number}(?: (?P<scale>{long_scales})\b\.?)?(?P<gap>[ -]?)"
            rf"(?P<unit>{units.pattern}){units.per_pattern}"
            r"(?![\w'&]|-[A-Z\d]\b|-\d)(?:\.(?= [a-z\d]|,))?",
            measure,
        ),
        (rf"{number} ?(?P<scale>{long_scales})\b(?:\.(?! *$)(?<!\w{{5}}\.))?", scaled),
        (rf"(?![48]K){number}(?P<scale>{any_of(scales.keys() & {'k', 'K', 'M', 'bn'})})\b", scaled),
        (rf"(?=\d+\.){number}(?P<scale>{any_of(scales.keys() & {'B'})})\b", scaled),  # "12B" is a seat
    ]
