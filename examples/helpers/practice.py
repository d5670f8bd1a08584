"""Small generated data sets, for jobs where no dependency ships a real one. They are far easier than real text."""

import random
from bisect import bisect

from vega_datasets import local_data

from .tagged import Document, Sentence


def _announce(what: str) -> None:
    print(f"Data: {what}. Pass --data FILE for a real set.")


_VERDICTS = (["dull", "awful", "boring", "weak", "clumsy"], ["great", "moving", "funny", "clever", "lovely"])


def reviews(size: int) -> list[tuple[str, int]]:
    """[(text, 0 or 1)]. "not" flips a verdict and the clause after "but" wins, so word order matters."""
    _announce("a generated practice set of reviews")
    rng = random.Random(0)
    examples = []
    for _ in range(size):
        label = rng.randrange(2)
        text = rng.choice(["", "", "honestly, ", "we saw it last night and ", "to my surprise "])
        if rng.random() < 0.5:
            text += _opinion(rng, 1 - label) + " but "
        closing = rng.choice(["", "", ", I think", ", as my friend said on the way home"])
        text += f"{_opinion(rng, label)}{closing}."
        examples.append((text, label))
    return examples


def _opinion(rng: random.Random, label: int) -> str:
    is_negated = rng.random() < 0.3
    subject = rng.choice(["film", "plot", "acting", "music", "ending", "script"])
    degree = rng.choice(["", "", "very ", "really ", "so "])
    if is_negated:
        return f"the {subject} was not {degree}{rng.choice(_VERDICTS[1 - label])}"
    return f"the {subject} was {degree}{rng.choice(_VERDICTS[label])}"


_NAMES = ["Jordan", "Paris", "Victoria", "Lincoln", "Florence", "Austin", "Chelsea", "Santa Cruz", "George Town"]
_CLAUSES = {
    "PER": ["_ smiled at us", "_ wrote a letter", "_ was born in May", "we spoke with _"],
    "LOC": ["_ lies on a river", "_ has narrow streets", "_ was flooded in May", "we drove to _"],
    "ORG": ["_ sells software", "_ has many shareholders", "_ was founded in May", "we bought shares of _"],
}


def tagged(size: int) -> list[Document]:
    """Documents of one sentence, [(word, tag)]. Any name may be of any kind: only the words around it tell."""
    _announce("a generated practice set of tagged sentences")
    rng = random.Random(0)
    documents = []
    for _ in range(size):
        sentence = _tagged_clause(rng)
        sentence.append((rng.choice(["and", "while"]), "O"))
        sentence += _tagged_clause(rng)
        sentence.append((".", "O"))
        documents.append([sentence])
    return documents


def _tagged_clause(rng: random.Random) -> Sentence:
    kind = rng.choice(list(_CLAUSES))
    first, *others = rng.choice(_NAMES).split()
    clause = []
    for word in rng.choice(_CLAUSES[kind]).split():
        if word == "_":
            clause.append((first, f"B-{kind}"))
            clause += [(other, f"I-{kind}") for other in others]
        else:
            clause.append((word, "O"))
    return clause


_SEASONS = ["winter", "spring", "summer", "autumn"]
_SKIES = {"sun": "sunny", "rain": "rainy", "drizzle": "drizzly", "fog": "foggy", "snow": "snowy"}
_TEMPERATURES = ["cold", "cool", "mild", "hot"]
_WINDS = ["calm", "breezy", "windy"]
_REPORTS = [
    "A {sky} {season} day, {temperature} and {wind}.",
    "This {season} day will be {temperature} and {sky}, and it stays {wind}.",
    "Expect {wind}, {sky} weather on a {temperature} {season} day.",
]


def weather_reports() -> list[tuple[dict[str, str], str]]:
    """[({slot: value}, sentence)]: Seattle's real days of 2012 to 2015, each put into a generated sentence."""
    _announce("Seattle's weather (NOAA), in generated practice sentences")
    rng = random.Random(0)
    reports = []
    for day in local_data.seattle_weather().itertuples():
        months_since_december = day.date.month % 12
        condition = {
            "season": _SEASONS[months_since_december // 3],
            "sky": _SKIES[day.weather],
            "temperature": _TEMPERATURES[bisect([9, 16, 24], day.temp_max)],
            "wind": _WINDS[bisect([2.5, 4.5], day.wind)],
        }
        sentence = rng.choice(_REPORTS).format(**condition)
        reports.append((condition, sentence))
    return reports


_NOUNS = {
    "cat": "le chat", "dog": "le chien", "horse": "le cheval", "rabbit": "le lapin", "wolf": "le loup",
    "duck": "le canard", "fox": "le renard", "cow": "la vache", "mouse": "la souris", "goat": "la chèvre",
    "hen": "la poule", "turtle": "la tortue",
}  # fmt: skip
_COLOURS = {
    "black": ("noir", "noire"), "white": ("blanc", "blanche"), "green": ("vert", "verte"),
    "grey": ("gris", "grise"), "red": ("rouge", "rouge"), "blue": ("bleu", "bleue"),
}  # fmt: skip
_VERBS = [("sees", "voit"), ("follows", "suit"), ("likes", "aime"), ("finds", "trouve"), ("hears", "entend")]
_PLACES = [("behind", "derrière"), ("with", "avec"), ("before", "devant")]


def translations(size: int) -> list[tuple[str, str]]:
    """[(English, French)]. A colour stands before its noun in English and after it in French."""
    _announce("a generated practice set of English and French sentences")
    rng = random.Random(0)
    pairs = []
    for _ in range(size):
        parts = [_animal(rng), rng.choice(_VERBS), _animal(rng)]
        if rng.random() < 0.6:
            parts += [rng.choice(_PLACES), _animal(rng)]
        english, french = zip(*parts, strict=True)
        pairs.append((" ".join(english) + ".", " ".join(french) + "."))
    return pairs


def _animal(rng: random.Random) -> tuple[str, str]:
    noun = rng.choice(list(_NOUNS))
    colour = rng.choice(list(_COLOURS))
    french_noun = _NOUNS[noun]
    if rng.random() < 0.3:
        return f"the {noun}", french_noun
    masculine, feminine = _COLOURS[colour]
    french_colour = feminine if french_noun.startswith("la") else masculine
    return f"the {colour} {noun}", f"{french_noun} {french_colour}"
