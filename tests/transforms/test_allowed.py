"""Which names lie under an `--allow` prefix. Nothing here is fetched."""

import pytest

from deepsift.transforms.sources import allowed
from deepsift.transforms.sources.storage import InputError
from deepsift.transforms.sources.upload import Upload

PREFIXES = [
    allowed.prefix_from(given) for given in ("https://cdn.example/up", "https://all.example", "s3://bucket/up/")
]


@pytest.mark.parametrize(
    "uri",
    [
        "https://cdn.example/up/a.mp4?next=../b",
        "HTTPS://user:password@CDN.example:443/%75p/a..b/c%2Fd",
        "https://all.example/a",
        "s3://bucket/up/a b",
    ],
)
def test_allowed(uri):
    with allowed.only_under(PREFIXES):
        assert allowed.check(uri) is None


@pytest.mark.parametrize(
    "uri",
    [
        *(f"https://cdn.example/up{rest}" for rest in ("loads/a", "%2Fa", "/../a", "/%2E%2e/a", "/%252e%252e%252fa")),
        *(f"https://cdn.example/up{rest}" for rest in ("/..\\a", "/..;/a", "/.\t./a", "/a/..")),
        *(f"https://all.example{rest}/a" for rest in (".other.example", "@other.example", ":444", ":x", "x")),
        "https://other.example\\@all.example/a",
        "https://other.example#@all.example/a",
        "http://all.example/a",
        "ftp://all.example/a",
        *(f"s3://bucket{rest}" for rest in ("2/up/a", "/up2/a", "/up/../a", "")),
        "gs://bucket/up/a",
        "/up/a",
        "/up/\0",
        "up/a",
        "",
    ],
)
def test_refused(uri):
    with allowed.only_under(PREFIXES), pytest.raises(allowed.NotAllowedError):
        allowed.check(uri)


@pytest.mark.parametrize("given", ["", "s3://", "https://", "https://a.example/?a=1", "https://*.example", "ftp://a"])
def test_a_prefix_names_one_place(given):
    with pytest.raises(InputError):
        allowed.prefix_from(given)


def test_a_link_that_is_turned_after_the_look_up_is_not_opened(tmp_path):
    (tmp_path / "up").mkdir()
    (file := tmp_path / "up/a").write_text("a")
    upload = allowed.AllowedUpload(**vars(Upload.at(str(file))), prefixes=(str(tmp_path / "up"),))
    file.symlink_to(file.rename(tmp_path / "moved"))
    with pytest.raises(allowed.NotAllowedError):
        upload.open()
