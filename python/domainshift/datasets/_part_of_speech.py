"""Words of web text and of biomedical articles, with their parts of speech."""

import gzip
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
from sklearn.utils import Bunch

from domainshift._inputs.parameters import check_choice
from domainshift.datasets._cache import DataHome, read_prepared, resolve_data_home
from domainshift.datasets._treebanks import fetch_craft, fetch_ewt

_TREEBANKS: dict[str, Callable[[Path], bytes]] = {"ewt": fetch_ewt, "craft": fetch_craft}

_Sentence = list[tuple[str, str]]


def fetch_part_of_speech(*, corpus: str = "all", data_home: DataHome = None) -> Bunch:
    """Fetch web text and biomedical articles with Penn Treebank tags, one word a row.

    The English Web Treebank (EWT) was tagged by Bies, Mott, Warner and Kulick (LDC, 2012); this
    is the edition of Silveira et al. (2014), with annotations under CC BY-SA 4.0. CRAFT is by
    Verspoor et al. (2012), with annotations under CC BY 3.0.

    Parameters
    ----------
    corpus : {"all", "ewt", "craft"}, default="all"
        EWT has 254,818 words in 16,622 sentences: 12,544 for training, then 2,001 for
        development and 2,077 for testing. CRAFT has 793,651 words in 30,830 sentences.
    data_home : path, optional
        The data folder. By default ``DOMAINSHIFT_DATA``, or else ``~/.cache/domainshift``.

    Returns
    -------
    Bunch
        ``X``, an object array of words in reading order; ``y``, their tags; ``domains``, ewt or
        craft; ``sentence``, the number of each word's sentence, counted from 0 through the result.

    Notes
    -----
    The first call downloads 640 files. Of CRAFT's words, 24% never occur in EWT.

    References
    ----------
    Silveira et al. (2014). A gold standard dependency corpus for English. LREC.

    Examples
    --------
    >>> import domainshift as ds
    >>> data = ds.datasets.fetch_part_of_speech(corpus="ewt")  # doctest: +SKIP
    >>> data.X.shape  # doctest: +SKIP
    (254818,)
    """
    check_choice("corpus", corpus, ("all", *_TREEBANKS))
    home = resolve_data_home(data_home)
    corpora = {name: _fetch_sentences(name, home) for name in _TREEBANKS if corpus in ("all", name)}
    sentences = [sentence for part in corpora.values() for sentence in part]
    return Bunch(
        X=np.array([word for sentence in sentences for word, _ in sentence], dtype=object),
        y=np.array([tag for sentence in sentences for _, tag in sentence]),
        domains=np.repeat(list(corpora), [sum(map(len, part)) for part in corpora.values()]),
        sentence=np.repeat(np.arange(len(sentences)), [len(sentence) for sentence in sentences]),
    )


def _fetch_sentences(name: str, home: Path) -> list[_Sentence]:
    return read_prepared(
        home / "pos" / f"{name}.tsv.gz",
        prepare=lambda: _keep_words_and_tags(_TREEBANKS[name](home)),
        read=_read_sentences,
    )


def _keep_words_and_tags(conllu: bytes) -> bytes:
    lines: list[bytes] = []
    for line in conllu.split(b"\n"):
        fields = line.split(b"\t")
        # Comments, multiword ranges (1-2) and empty nodes (1.1) have no plain number.
        if fields[0].isdigit():
            if fields[0] == b"1" and lines:
                lines.append(b"\n")
            lines.append(b"%s\t%s\n" % (fields[1], fields[4]))
    return gzip.compress(b"".join(lines) + b"\n")


def _read_sentences(path: Path) -> list[_Sentence]:
    text = gzip.decompress(path.read_bytes()).decode("utf-8")
    return [
        [_word_and_tag(line) for line in block.split("\n")]
        for block in text.strip("\n").split("\n\n")
    ]


def _word_and_tag(line: str) -> tuple[str, str]:
    word, tag = line.split("\t")  # Some words contain other white space.
    return sys.intern(word), sys.intern(tag)  # Most of a million strings are repeats.
