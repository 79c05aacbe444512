"""The texts here are model-written and invented."""

import pytest

from kpce_ray.languages.text import sentences

TEXTS = [
    "No. 91 Flight is a training unit. |It was formed in 1941.",
    "Capt. Hale Orrin Jr. was a U.S. Army officer who served at Ft. Brack. |He died in 1902.",
    "Orrin Dale (b. 1950) is a retired Lt. Col. and historian who worked with Sgt. Ada Fenn. |He lives in Ohio.",
    "Velda Pty. Ltd. is a shipping company. |Ships carry its name.",
    "Amer. Fed. Bank is a bank that Gov. Ada Fenn and Dr. He founded on Elm Blvd. North. |Fenn led it.",
    "Lume (Russ. Люме; Port. Lumo) is a town, e.g. The Times says. |Orll is not.",
    "It is made by Velda Inc. |It is sold in the U.S. |The price is low.",
    "Lume is a port (and a town.) |Orll is a city.|Fenn is a poet in Ohio. |Dale is too.",
    "Lume\n\n|卢梅是港口。|它很小。",
]


@pytest.mark.parametrize("marked", TEXTS)
def test_sentences_are_whole(marked):
    text = marked.replace("|", "")
    assert [text[start:end] for start, end in sentences(text)] == marked.split("|")
