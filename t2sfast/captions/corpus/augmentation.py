"""Caption augmentation: typos, dropped articles and punctuation, and distractor words.

Letter case is not augmented, because the tokenizer lowercases its input.
"""

import re
from collections.abc import Sequence
from random import Random

from t2sfast.tokenization.number_parser import find_numbers

_LONG_WORD_REGEX = re.compile(r"\b[a-z]{5,}\b")
_DISTRACTOR_TEMPLATES = "{0}: {1}", "{0} data, {1}", "{1} ({0})", "{0} level: {1}", "our {0} - {1}", "{1}, for the {0}"


def insert_typo(word: str, random: Random) -> str:
    i = random.randrange(1, len(word) - 1)
    suffixes = (
        word[i + 1 :],  # deletion
        word[i] + word[i:],  # duplication
        word[i + 1] + word[i] + word[i + 2 :],  # transposition
        random.choice("aeiourstn") + word[i + 1 :],  # substitution
    )
    return word[:i] + random.choice(suffixes)


def augment_caption(caption: str, distractors: Sequence[str], random: Random) -> str:
    """`distractors` are words to insert as subjects, so that the model learns to ignore unfamiliar ones."""
    draw = random.random()
    if draw < 0.08 and (matches := [m for m in _LONG_WORD_REGEX.finditer(caption) if not find_numbers(m[0]).values]):
        match = random.choice(matches)
        caption = caption[: match.start()] + insert_typo(match[0], random) + caption[match.end() :]
    elif draw < 0.13:
        caption = re.sub(r"\b(the|an?) (?!dozen|hundred|thousand|[mb]illion)", "", caption)
    elif draw < 0.17:
        caption = re.sub(r"(?<=[a-z])[,;](?= [a-z])", "", caption)
    elif draw < 0.2:
        caption = re.sub(r"(?<=[a-z])-(?=[a-z])", " ", caption)
    elif draw < 0.26:
        subject = " ".join(random.choices(distractors, k=random.choice((1, 1, 2))))
        caption = random.choice(_DISTRACTOR_TEMPLATES).format(subject, caption)
    return caption.rstrip(".") + "." * (random.random() < 0.4)
