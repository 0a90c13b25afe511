"""http(s) links, whose query and user part may be secrets."""

import hashlib
import mimetypes
import re
from urllib.parse import parse_qsl, urlsplit, urlunsplit

SCHEMES = ("http://", "https://")

# What changes when S3, Cloud Storage, CloudFront, Azure or Akamai sign the same file again.
_SIGNING = re.compile(
    r"x-(amz|goog|oss|tos)-.*|awsaccesskeyid|googleaccessid|key-pair-id|policy|signature|expires|hdnts|__token__|"
    r"response-.*"
)
_AZURE_SIGNING = re.compile(r"sig|s[vrpte]|ss|srt|spr|sip|si|sk(oid|tid|t|e|s|v)|rsc[cdelt]")
# These may be all that tells two files apart, unless the path is a file's name.
_TOKEN = re.compile(r"(access_|auth_)?token|sig|hmac|exp|auth|jwt")
_SIGN_OF_A_SECRET = re.compile(r"://[^/]*@|[?&][^=&]*(sig|token|key|secret|auth|hmac|jwt|hdnts|pass)[^=&]*=", re.I)
_DIGEST = re.compile(r"query-[0-9a-f]{16}")


def is_link(location: str) -> bool:
    return location[:8].lower().startswith(SCHEMES)


def public_name(url: str) -> str:
    """A URL with no user part and no query. What the query says besides its signature is kept as a digest."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return f"{url.partition('://')[0]}://(not a valid link)#query-{_digest(url)}"
    query = parse_qsl(parts.query, keep_blank_values=True)
    names_a_file = (mimetypes.guess_type(parts.path)[0] or "").startswith(("video/", "audio/", "image/"))
    volatile = [_SIGNING, *[_TOKEN] * names_a_file, *[_AZURE_SIGNING] * ({"sv", "sig"} <= dict(query).keys())]
    naming = sorted(pair for pair in query if not any(names.fullmatch(pair[0].lower()) for names in volatile))
    fragment = f"query-{_digest(naming)}" if naming else parts.fragment * bool(_DIGEST.fullmatch(parts.fragment))
    return urlunsplit((parts.scheme, parts.netloc.rpartition("@")[2], parts.path, "", fragment))


def unsigned(url: str) -> str:
    """A URL as it stands, or its public name if it shows any sign of a secret."""
    return public_name(url) if holds_secret(url) else url


def holds_secret(text: str) -> bool:
    return bool(_SIGN_OF_A_SECRET.search(text))


def redacted(text: str) -> str:
    """For a message that may quote a URL."""
    return re.sub(r"""\w+://[^\s'"]+""", lambda url: _redacted(url[0]), text)


def _redacted(url: str) -> str:
    url = re.sub(r"(?<=://)([^/]*|[^/:]*:(?!\d+/).*)@", "", url)
    return url if url.startswith(("gs://", "s3://", "hf://", "file://")) else url.partition("?")[0]


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]
