"""The names that the verifier knows."""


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
FUNCTIONS = _aliases(
    "sin, cos, tan tg, cot ctg, sec, csc cosec, arcsin asin, arccos acos, arctan atan arctg, arccot, arcsec, arccsc,"
    "sinh, cosh, tanh, exp, ln, log, log2, log10 lg, sqrt, cbrt, abs, floor, ceil ceiling, factorial,"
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
    "mathbf mathit mathsf mathtt mathnormal boldsymbol bm pmb boxed fbox underline ensuremath"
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
    "TB terabyte, solarmass, solarluminosity, solarradius"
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
    "millionth twice double doubled triple tripled halved lakh crore quadrillion bc bce is isn be "
    "can cannot rejected extraneous excluded discarded fail fails eleventh"
)
# Before an equation, these say that it is not the answer.
DENIALS = words("no not never cannot except excluding unless than fail fails false impossible up")
# Words too short to be told from a product of letters by their look.
SHORT_WORDS = words("no on yes not is of to at the all any per men odd few day way age ant dne")
