"""Download the two treebanks, as CoNLL-U text."""

from pathlib import Path

from domainshift.datasets._cache import RemoteFile, fetch_concatenation, fetch_files

_EWT_URL = (
    "https://raw.githubusercontent.com/UniversalDependencies/UD_English-EWT/"
    "15d613d8447b3478787d4c278730a1e48a945efb/"
)
_EWT_SHA256 = {
    "not-to-release/file-lists/files.train": (
        "687cfebb27a1418bb0070099aecc77e3754f74ba57ad175d32875f4e0dd80f3b"
    ),
    "en_ewt-ud-dev.conllu": "531a54ff90d6ab12201c5a50c3e78e6ddac4de69abc4bce5d275d3cd29efe2b6",
    "en_ewt-ud-test.conllu": "e266e515a0a7547657ed3d90d9ba46487d6bd251f27ad4269d4e8a427c8555cd",
}
_EWT_TRAIN_SHA256 = "3fb78e2b55482c8ee00caa653af436c88c9e5bc9a73ce26e4ae3ddc79d2b7e7b"

_CRAFT_URL = (
    "https://raw.githubusercontent.com/UCDenver-ccp/CRAFT/2abe82b8bb8089448b84937d5f61d8c218011322/"
)
_CRAFT_SHA256 = "44a50d2497c76a9c4cf4d33bc714bbe0ffa9200dd968e31c0b82edd78ba1a8fb"
_CRAFT_PUBMED_IDS = (
    11319941, 11532192, 11597317, 11604102, 11897010, 12079497, 12546709, 12585968, 12925238,
    14609438, 14611657, 14624252, 14675480, 14691534, 14723793, 14737183, 15005800, 15018652,
    15040800, 15061865, 15070402, 15207008, 15238161, 15314655, 15314659, 15320950, 15328533,
    15328538, 15345036, 15492776, 15550985, 15560850, 15588329, 15615595, 15619330, 15630473,
    15676071, 15760270, 15784609, 15819996, 15836427, 15850489, 15876356, 15882093, 15917436,
    15921521, 15938754, 16026622, 16027110, 16098226, 16103912, 16109169, 16110338, 16121255,
    16121256, 16216087, 16221973, 16255782, 16279840, 16362077, 16410827, 16433929, 16462940,
    16504143, 16504174, 16507151, 16517939, 16539743, 16579849, 16611361, 16628246, 16670015,
    16700629, 16787536, 16800892, 16870721, 16968134, 17002498, 17020410, 17022820, 17029558,
    17069463, 17078885, 17083276, 17194222, 17201918, 17206865, 17244351, 17425782, 17447844,
    17465682, 17503968, 17565376, 17590087, 17608565, 17677002, 17696610,
)  # fmt: skip


def fetch_ewt(home: Path) -> bytes:
    """Return the training, development and test sentences, in that order."""
    train_list, dev, test = fetch_files(
        [_ewt_file(name, sha256) for name, sha256 in _EWT_SHA256.items()], home
    )
    documents = [
        _ewt_file(f"not-to-release/sources/{name}", None)
        for name in train_list.read_text(encoding="utf-8").split()
    ]
    train = fetch_concatenation(documents, _EWT_TRAIN_SHA256, home)
    return train + dev.read_bytes() + test.read_bytes()


def fetch_craft(home: Path) -> bytes:
    """Return the articles in order of PubMed ID."""
    folder_url = f"{_CRAFT_URL}structural-annotation/dependency/conllu/"
    articles = [
        RemoteFile(f"pos/craft/{pubmed_id}.conllu", f"{folder_url}{pubmed_id}.conllu", None)
        for pubmed_id in _CRAFT_PUBMED_IDS
    ]
    return fetch_concatenation(articles, _CRAFT_SHA256, home)


def _ewt_file(name: str, sha256: str | None) -> RemoteFile:
    return RemoteFile(f"pos/ewt/{name}", _EWT_URL + name, sha256)
