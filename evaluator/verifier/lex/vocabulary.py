"""The names that the verifier knows."""

import re


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _aliases(table: str) -> dict[str, str]:
    """Maps each name to the first of its comma-separated group."""
    return {name: group.split()[0] for group in table.split(",") for name in group.split()}


GREEK = words(
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi rho sigma tau upsilon phi chi psi "
    "omega Gamma Delta Theta Lambda Phi Psi Omega"
)
TRIGONOMETRIC = words("sin cos tan cot sec csc")
HYPERBOLIC = words("sinh cosh tanh")
FUNCTIONS = _aliases(
    "sin, cos, tan tg, cot ctg, sec, csc cosec, arcsin asin, arccos acos, arctan atan arctg, arccot arcctg,"
    "arcsec, arccsc, sinh, cosh, tanh, coth, sech, csch, arcsinh arsinh asinh, arccosh arcosh acosh,"
    "arctanh artanh atanh, sign sgn, exp, ln, log, log2, log10 lg, sqrt, cbrt, abs, floor, ceil ceiling, factorial,"
    "binomial comb"
)

# LaTeX commands, by the operator that each stands for.
OPERATORS = _aliases(
    "* cdot times ast, / div slash, <= le leq leqslant leqq, >= ge geq geqslant geqq, != ne neq, < lt, > gt,"
    "frac dfrac tfrac cfrac nicefrac sfrac, binom dbinom tbinom, overline bar, emptyset varnothing empty,"
    "setminus smallsetminus backslash, | vert mid, \\{ lbrace, \\} rbrace, [ lbrack, ] rbrack, : colon ratio,"
    "degree textdegree, % percent, or lor vee, and land wedge, approx simeq thickapprox, cup bigcup, cap bigcap,"
    "dots ldots cdots dotsb dotsc, $ textdollar dollar, pounds textsterling, vec overrightarrow, hat widehat,"
    "' prime, implies Rightarrow Longrightarrow rightarrow longrightarrow therefore iff Leftrightarrow"
)
TEXT_COMMANDS = words(
    "text textbf textit textrm textsf texttt textnormal textup emph mbox hbox mathrm operatorname"
)
STYLE_COMMANDS = words(
    "mathbf mathcal mathit mathsf mathtt mathnormal boldsymbol bm pmb boxed fbox underline ensuremath"
)
IGNORED_COMMANDS = words(
    "displaystyle textstyle scriptstyle limits big Big bigg Bigg bigl bigr Bigl Bigr biggl biggr Biggl Biggr "
    "middle bf rm it small large Large LARGE huge Huge normalsize thinspace enspace space noindent hfill nolimits"
)
CURRENCIES = {
    "$": "dollar",
    "euro": "euro",
    "pounds": "pound",
    "yen": "yen",
    "rupee": "rupee",
    "cent": "cent",
}

UNITS = _aliases(
    "m meter metre, cm centimeter centimetre, mm millimeter millimetre, km kilometer kilometre, dm decimeter,"
    "nm nanometer, inch in inches, ft foot feet, yd yard, mi mile, acre, hectare, unit,"
    "g gm gram, kg kilogram, mg milligram, pound lb, oz ounce, ton, tonne, l liter litre, ml milliliter millilitre,"
    "gal gallon, qt quart, pint, cup, s sec second, ms millisecond, min minute, h hr hour, day, week wk, month,"
    "year yr, degree deg, radian rad, dollar usd, cent, euro eur, yen, rupee, percent pct, mph, kph kmh, rpm, cc,"
    "c celsius, f fahrenheit, k kelvin, n newton, j joule, w watt, v volt, hz hertz, mol mole, kw, kwh, kj, pa, kpa,"
    "A ampere amp, ohm, coulomb, farad, H henry, T tesla, B byte, G gauss, M molar, ev electronvolt, pc parsec,"
    "angstrom, au, ly lightyear, erg, dyn dyne, cal calorie, kcal kilocalorie, atm, torr, mmhg, psi, amu, db decibel,"
    "ppm, ppb, sr steradian, arcsec arcsecond, arcmin arcminute, mag magnitude, hp horsepower, btu, lbf, bit, bpm, fps,"
    "µm micron micrometer micrometre, µs microsecond, ns nanosecond, kB KB kilobyte, MB megabyte, GB gigabyte,"
    "TB terabyte"
)
# These are told by their case, as mW and MW are not the same.
UNIT_SYMBOLS = {
    prefix + base: prefix + base
    if prefix in ("M", "G", "T") or base in ("A", "B", "H", "M", "S", "T")
    else UNITS.get((prefix + base).lower(), (prefix + base).lower())
    for base in words(
        "m s g A B C F H J K L M N S T V W Pa Hz eV mol ohm pc yr Jy bar Wh Wb Bq Gy Sv Da rad bps"
    )
    for prefix in ("", "f", "p", "n", "µ", "m", "k", "M", "G", "T")
    if prefix + base not in ("pm", "MM", "ML", "GM")
}
UNIT_EXPANSIONS = {"mph": {"mi": 1, "h": -1}, "kph": {"km": 1, "h": -1}, "cc": {"cm": 3}}
UNIT_POWERS = {"square": 2, "sq": 2, "squared": 2, "cubic": 3, "cu": 3, "cubed": 3}
MULTIPLIERS = {
    "dozen": 12,
    "hundred": 100,
    "thousand": 10**3,
    "million": 10**6,
    "billion": 10**9,
    "trillion": 10**12,
    **dict.fromkeys(("millionen", "millón", "millone", "milione", "milioni", "milhão", "milhõe"), 10**6),
    **dict.fromkeys(("миллион", "миллиона", "миллионов", "млн", "百万"), 10**6),
    **dict.fromkeys(("milliard", "milliarde", "milliarden", "млрд"), 10**9),
    "lakh": 10**5,
    "crore": 10**7,
    "万": 10**4,
    "千万": 10**7,
    "亿": 10**8,
    "万亿": 10**12,
}
NUMBER_WORDS = {
    **{
        word: value
        for value, word in enumerate(
            ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve",
             "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen"]
        )
    },
    "twenty": 20, "thirty": 30, "forty": 40, "fifty": 50, "sixty": 60, "seventy": 70, "eighty": 80, "ninety": 90,
}  # fmt: skip
MONTHS = _aliases(
    "january jan, february feb, march mar, april apr, may, june jun, july jul, august aug, september sep sept,"
    "october oct, november nov, december dec"
)
# After a number, these change or doubt its value, so they can never be dropped as a unit.
NOT_UNITS = frozenset({*NUMBER_WORDS, *MULTIPLIERS, *MONTHS}) | words(
    "not no never nor neither except excluding but unless if when otherwise either else instead maybe perhaps "
    "possibly probably likely roughly about around nearly almost approx approximately ish wrong incorrect false "
    "impossible invalid undefined unknown something more less fewer greater larger smaller higher lower bigger "
    "than least most above below over under up upward onward beyond between to through from plus minus negative "
    "divided multiplied power root factorial mod modulo remainder base repeating recurring etc pi tau infinity "
    "imaginary half halves third fourth fifth sixth seventh eighth ninth tenth twelfth hundredth thousandth "
    "millionth twice double doubled triple tripled halved bc bce is isn be "
    "can cannot rejected extraneous excluded discarded fail fails eleventh gross score myriad googol bn mln"
    " oder nicht bis mehr weniger etwa mal hundert tausend dutzend ou pas moins environ mille mil mila demi fois "
    "douzaine más menos hasta cien ciento docena medio veces não oppure più meno cento или либо не"
    " более менее больше меньше до около раз раза"
)
# So do these parts of words: the names of large numbers, and numerals or bounds in Chinese, Japanese and Korean.
NOT_IN_UNITS = re.compile(
    "ill?(?:i[oa]|ón|on[ei]|hão|hõe)|илли[оа]|тыс|сот[ен]|полов"
    "|[一二两三四五六七八九十百半倍成折余多不非负以至到或约만억천백]|千(?![克米瓦焦卡])|分之|左右|平方$"
)
# Before an equation, these say that it is not the answer.
DENIALS = words("no not never cannot except excluding unless than fail fails false impossible up")
# Words too short to be told from a product of letters by their look.
SHORT_WORDS = words("no on yes not is of to at the all any per men odd few day way age ant dne")
