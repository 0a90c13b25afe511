"""http(s) links, whose query and user part may be secrets."""

import hashlib
import mimetypes
import re
from collections.abc import Container, Mapping
from urllib.parse import parse_qsl, urlsplit, urlunsplit

SCHEMES = ("http://", "https://")
VERSION_SUFFIX = r"[#&]version-[0-9a-f]{16}$"

# What changes when S3, Cloud Storage, CloudFront, Azure or Akamai sign the same file again.
_SIGNING = re.compile(
    r"x-(amz|goog|oss|tos)-.*|awsaccesskeyid|googleaccessid|key-pair-id|policy|signature|expires|hdnts|__token__|"
    r"response-.*"
)
# Other stores' signatures, and what SDKs add beside one. Rows of release 0.2.0 have these in their names' digests.
_MORE_SIGNING = re.compile(
    r"x-id|(OSS)?AccessKeyId|(x-cos-|x-obs-)?security-token|temp_url_.*|Hash-Algorithm|KeyName|URLPrefix|userProject|"
    r"q-(sign-.*|signature|ak|key-time|header-list|url-param-list)"
)
_MORE_AZURE_SIGNING = re.compile(r"ses|sdd|s[au]oid|scid|sk?du[ot]id")
_SIGNATURE = re.compile(r"(.*[-_])?(signature|sig)", re.I)
_AZURE_SIGNING = re.compile(r"sig|s[vrpte]|ss|srt|spr|sip|si|sk(oid|tid|t|e|s|v)|rsc[cdelt]")
# These may be all that tells two files apart, unless the path is a file's name.
_TOKEN = re.compile(r"(access_|auth_)?token|sig|hmac|exp|auth|jwt")
_EDITING = {"x-oss-process", "x-tos-process"}  # these look like a part of the signature, but crop or resize
_SECRET_NAME = re.compile(r"sig|token|key|secret|auth|hmac|jwt|hdnts|pass", re.I)
_DIGESTS = re.compile(r"(query|version|query-[0-9a-f]{16}&version)-[0-9a-f]{16}")
_WORD = re.compile(r"""[^\s"<>]+""")
_USER_PART = re.compile(r"(:\\?/\\?/)[^/?#]*@")
_QUERY = re.compile(r"\?|#(?=[^#=]*=)|&(?=[^&=]*=)")
_PLAIN_PARAMETER = re.compile(r"([\w.;\[\]-]+=)?(\d{0,20}|[a-z_-]{1,12})")


class LinkError(OSError):
    """A link gives no file at present, which says nothing about the upload."""


def is_link(location: str) -> bool:
    return location[:8].lower().startswith(SCHEMES)


def public_name(url: str) -> str:
    """A URL with no user part and no query. What the query says besides its signature is kept as a digest."""
    return _name(url, is_former=False)


def name_of_file(link: str, version: str) -> str:
    """The `uri` of a row.

    A token may be a signature that changes with each link, or all that tells two files apart.
    Either way, the file's version tells them apart, and stays when the token changes.
    """
    name, keys = public_name(link), {key.lower() for key, _ in _parameters(urlsplit(link).query)}
    has_token = _names_a_file(link) and any(map(_TOKEN.fullmatch, keys)) and not _is_azure(keys)
    if not (has_token or keys & _EDITING):
        return name
    return f"{name}{'&' if '#' in name else '#'}version-{_digest(version)}"


def without_version(uri: str) -> str:
    """From a row's `uri` to the public name of its link."""
    return re.sub(VERSION_SUFFIX, "", uri) if is_link(uri) else uri


def stored_names(link: str) -> set[str]:
    """The public names that any release has given to this link, or to the same one from AWS's SDKs."""
    presigned = link if "x-id=" in link or "#" in link else f"{link}{'&' if '?' in link else '?'}x-id=GetObject"
    return {public_name(link), _name(link, is_former=True), _name(presigned, is_former=True)}


def cleaned(attributes: Mapping[str, str]) -> dict[str, str]:
    return {key: without_secrets(value) for key, value in attributes.items()}


def without_secrets(text: str) -> str:
    """A column may hold signed links too, such as a thumbnail's, alone or within prose, HTML or JSON."""
    return _WORD.sub(lambda word: _word_without_secrets(word[0]), text) if set(text) & set("?#&@") else text


def holds_secret(text: str) -> bool:
    return bool(_USER_PART.search(text)) or any(map(_SECRET_NAME.search, re.findall(r"[?&]([^?&=]*)=", text)))


def redacted(text: str) -> str:
    """For a message that may quote a URL."""
    return re.sub(r"""\w+://[^\s'"]+""", lambda url: _redacted(url[0]), text)


def _name(url: str, *, is_former: bool) -> str:
    try:
        parts = urlsplit(url)
    except ValueError:
        return f"{url.partition('://')[0]}://(not a valid link)#query-{_digest(url)}"
    query = _parameters(parts.query)
    is_azure = _is_azure(dict(query))
    volatile = [_SIGNING, *[_TOKEN] * _names_a_file(url), *[_AZURE_SIGNING] * is_azure]
    naming = sorted(pair for pair in query if not any(names.fullmatch(pair[0].lower()) for names in volatile))
    if not is_former and any(_SIGNATURE.fullmatch(key) for key, _ in query):
        more = [_MORE_SIGNING, *[_MORE_AZURE_SIGNING] * is_azure]
        naming = [pair for pair in naming if not any(names.fullmatch(pair[0]) for names in more)]
    fragment = f"query-{_digest(naming)}" if naming else parts.fragment * bool(_DIGESTS.fullmatch(parts.fragment))
    return urlunsplit((parts.scheme, parts.netloc.rpartition("@")[2], parts.path, "", fragment))


def _parameters(query: str) -> list[tuple[str, str]]:
    return parse_qsl(query, keep_blank_values=True)


def _names_a_file(url: str) -> bool:
    return (mimetypes.guess_type(urlsplit(url).path)[0] or "").startswith(("video/", "audio/", "image/"))


def _is_azure(keys: Container[str]) -> bool:
    return "sv" in keys and "sig" in keys


def _word_without_secrets(word: str) -> str:
    """No list knows every signature, so a query stays only if it is all numbers and short words."""
    body = word.rstrip(".,;:!?)]}'\\")
    ending, body = word[len(body) :], _USER_PART.sub(r"\1", body)
    if not (mark := _QUERY.search(body)):
        return body + ending
    place, query = body[: mark.start()], body[mark.end() :]
    is_plain = all(map(_PLAIN_PARAMETER.fullmatch, re.split("[&#]", re.sub(r"#[^#=]*$", "", query))))
    is_address = "//" in place.replace("\\", "") or ("=" in query and bool({"/", "."} & set(place)))
    if not holds_secret(f"?{query}") and (is_plain or not is_address):
        return body + ending
    return (public_name(body) if is_link(body) and mark[0] != "&" and "\\" not in body else place) + ending


def _redacted(url: str) -> str:
    url = re.sub(r"(?<=://)([^/]*|[^/:]*:(?!\d+/).*)@", "", url)
    return url if url.startswith(("gs://", "s3://", "hf://", "file://")) else url.partition("?")[0]


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]
