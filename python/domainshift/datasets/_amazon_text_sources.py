"""Where the text of the Amazon reviews comes from."""

from domainshift.datasets._cache import RemoteFile

_LABELLED_URL = (
    "https://raw.githubusercontent.com/yftah89/structural-correspondence-learning-SCL/"
    "75988b0a47300d2352ccd07b2834a233674678c6/"
)
_LABELLED_SHA256 = {
    ("books", "positive"): "b740263ec09f4e8b070ba82dd160306d0bd870eb394bc8d6e191d76986c30b98",
    ("books", "negative"): "c212e6f8601db51807baefc7db44e0c96c900fb53da16e57beaa7b96074a9c58",
    ("dvd", "positive"): "3258e0b744068d5cf493b585edba40bd9f29ff457f7ff01be8b94c3af792047c",
    ("dvd", "negative"): "58c9e62eb5e97de4dbc7817d4549c6cd23fb947d6403eaddae1cebc7a8459b17",
    ("electronics", "positive"): "f4eee889891058bee5c0773f7c6862f8dc9ea59ef182d170ee42de2ff2c4844e",
    ("electronics", "negative"): "f09930ad7cbf8e6e3be6add636c932c197ec7d55f351907d6c3cadc22bf4eeb0",
    ("kitchen", "positive"): "bf12d5495293d490c61665111f55e33243cfa7281b96e62e467bc84d3b7e7a58",
    ("kitchen", "negative"): "a73bb3dcbe165d18983aa37fa8afc1b745a643582b422b78d1d95ee4e0576318",
}
_POOL_URL = (
    "https://raw.githubusercontent.com/hsqmlzno1/HATN/23facdb09a5ec0f29e9f69c5733e7ac7977b2211/"
)
_POOL_SHA256 = {
    ("books", "positive"): "8ebf0d1cf6c863cb82948ff9f57fab73d416f009a480094cd3279f21580cff66",
    ("books", "negative"): "d573ed56a91d0f736b52e1ff4bf16c60abcf071652a956359a783ff53cd0d2fc",
    ("dvd", "positive"): "1b29d9c42ef636f504733c8bac50ff93ecfcd9997da63b3f82b155bc57406ed3",
    ("dvd", "negative"): "971f0d33e1dbe19f4fadf02aac3af03b553714cffd9608652dc03a53b8d60215",
    ("electronics", "positive"): "a2383072785c8349483af682d3798f1919809382cc76438d59ff44a42e6acd79",
    ("electronics", "negative"): "983322988bcf4e1e45d1f8be8e9b68c1522e0d22a034a1b9e2fb51ee9b9bb15e",
    ("kitchen", "positive"): "a3d57ede0e73cde23ba7d8a0234fc277f17b1bb9ccfb1094532ff4c70a915561",
    ("kitchen", "negative"): "51c2b6a4781b952b7917f92b5934e7eda64e5d28bea9601888effa9428fa898a",
}

# XML files of 1,000 reviews each.
LABELLED_FILES = {
    (domain, sentiment): RemoteFile(
        f"amazon_text/{domain}/{sentiment}.parsed",
        f"{_LABELLED_URL}data/{domain}/{sentiment}.parsed",
        sha256,
    )
    for (domain, sentiment), sha256 in _LABELLED_SHA256.items()
}
# One review a line; the unlabelled rows are drawn from these.
POOL_FILES = {
    (domain, sentiment): RemoteFile(
        f"amazon_text/{domain}/review_{sentiment}",
        f"{_POOL_URL}raw_data/{domain}/review_{sentiment}",
        sha256,
    )
    for (domain, sentiment), sha256 in _POOL_SHA256.items()
}
