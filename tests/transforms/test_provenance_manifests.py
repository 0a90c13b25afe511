"""C2PA manifests, signed here with a certificate made on the spot."""

import contextlib
import datetime
import io
import json
import sys

import c2pa
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from deepsift.transforms.detectors.provenance import manifests
from deepsift.transforms.detectors.provenance.declarations import read_declarations
from deepsift.transforms.detectors.provenance.values import Declaration, Declarations, Manifest, Signature
from deepsift.transforms.media.decoder import Decoder
from tests.test_offline import isolated  # noqa: F401
from tests.transforms.test_provenance import EDITED, GENERATED, IPTC, PACKET, TERMS, TRAINED, box, clip, picture

PAINTED = {"action": "c2pa.created", "digitalSourceType": TRAINED, "softwareAgent": {"name": "Painter"}}
CAPTURED = {"action": "c2pa.created", "digitalSourceType": TERMS + "digitalCapture"}
BY_PAINTER = Declaration("c2pa", GENERATED, "Painter")
HOLDS = Manifest(Signature.HOLDS, "Example Ltd", "Studio")
OFFLINE = {"remote_manifest_fetch": False, "ocsp_fetch": False}


def certificate(key, name, issuer_key, issuer_name):
    def named(common_name):
        return x509.Name.from_rfc4514_string(f"CN={common_name},O=Example Ltd")

    now, is_root = datetime.datetime.now(datetime.UTC), key is issuer_key
    builder = x509.CertificateBuilder(
        named(issuer_name), named(name), key.public_key(), 1, now - datetime.timedelta(1), now + datetime.timedelta(1)
    )
    for extension in (
        x509.BasicConstraints(is_root, None),
        x509.KeyUsage(True, False, False, False, False, is_root, False, False, False),
        x509.ExtendedKeyUsage([x509.ExtendedKeyUsageOID.EMAIL_PROTECTION]),
        x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
        x509.AuthorityKeyIdentifier.from_issuer_public_key(issuer_key.public_key()),
    ):
        builder = builder.add_extension(extension, critical=False)
    return builder.sign(issuer_key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)


@pytest.fixture(scope="module")
def sign():
    root, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    chain = certificate(key, "Signer", root, "Root") + certificate(root, "Root", root, "Root")
    secret = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    signer = c2pa.Signer.from_info(c2pa.C2paSignerInfo(b"es256", chain, secret, None))
    context = c2pa.Context.from_dict({"verify": OFFLINE | {"verify_after_sign": False}})

    def sign(*actions, content=None, kind="jpg", ingredients=(), assertions=(), url=None, **fields):
        stated = [{"label": "c2pa.actions.v2", "data": {"actions": actions, **fields}}] if actions else []
        definition = {"claim_generator_info": [{"name": "Studio"}], "assertions": [*stated, *assertions]}
        with c2pa.Builder(definition, context=context) as builder:
            for relationship, ingredient in ingredients:
                builder.add_ingredient({"relationship": relationship}, "jpg", io.BytesIO(ingredient))
            if not actions:
                builder.set_intent(c2pa.C2paBuilderIntent.EDIT)
            if url:
                builder.set_remote_url(url)
                builder.set_no_embed()
            signed = io.BytesIO()
            builder.sign(signer, kind, io.BytesIO(content or picture("JPEG")), signed)
        return signed.getvalue()

    return sign


def read(content):
    return read_declarations(io.BytesIO(content))


@pytest.mark.parametrize(
    "kind", ["jpeg", "png", "webp", "avif", "gif", "tiff", "mp4", "mov", "wav", "avi", "mp3", "flac"]
)
def test_a_generators_manifest_in_each_container(sign, kind):
    content = picture(kind) if kind in ("jpeg", "png", "webp", "avif", "gif", "tiff") else clip(kind)
    assert read(sign(PAINTED, content=content, kind=kind)) == Declarations(BY_PAINTER, HOLDS)


def test_a_cameras_manifest_is_reported_and_hides_no_other_declaration(sign):
    no_training = {"label": "cawg.training-mining", "data": {"entries": {"cawg.ai_training": {"use": "notAllowed"}}}}
    assert read(sign(CAPTURED | {"description": TRAINED}, assertions=[no_training])) == Declarations(None, HOLDS)
    assert read(sign(CAPTURED, content=picture("JPEG", xmp=PACKET))) == Declarations(IPTC, HOLDS)


def test_a_generative_edit_of_a_photo(sign):
    template = {"action": "c2pa.edited", "digitalSourceType": TRAINED}
    edit = {"action": "c2pa.edited", "softwareAgentIndex": 0}
    content = sign(CAPTURED, edit, templates=[template], softwareAgents=[{"name": "Filler"}])
    assert read(content).ai == Declaration("c2pa", EDITED, "Filler")


def test_a_source_type_in_signed_metadata(sign):
    metadata = {"label": "stds.iptc", "data": {"Iptc4xmpExt:DigitalSourceType": TRAINED}}
    assert read(sign(CAPTURED, assertions=[metadata])).ai == Declaration("c2pa", GENERATED, "Studio")


def test_ingredients_are_followed(sign):
    cropped_twice = sign(content=sign(content=sign(PAINTED)))
    assert read(cropped_twice) == Declarations(BY_PAINTER, HOLDS)
    collage = sign(CAPTURED, ingredients=[("componentOf", cropped_twice)])
    assert read(collage).ai == read(sign(content=collage)).ai == Declaration("c2pa", EDITED, "Painter")


def test_a_changed_file_still_declares_and_says_what_changed(sign):
    content = sign(PAINTED)
    retouched = read(content[:-9] + bytes([content[-9] ^ 1]) + content[-8:])
    assert (retouched.ai, retouched.manifest.signature) == (BY_PAINTER, Signature.CONTENT_CHANGED)
    for word in (b"Painter", b"Studio"):  # one is in an assertion, the other in the claim
        rewritten = read(content.replace(word, word.upper()))
        assert (rewritten.declares_ai, rewritten.manifest.signature) == (True, Signature.BROKEN)


def test_a_damaged_container_does_not_hide_its_manifest(sign):
    cut = sign(PAINTED, content=picture("PNG"), kind="png")[:-30]
    trailed = sign(PAINTED, content=clip("mp4"), kind="mp4") + b"a phone's own trailer"
    assert read(cut).ai == read(trailed).ai == BY_PAINTER


def test_a_large_file_is_not_hashed(sign, monkeypatch):
    content = sign(PAINTED, content=clip("mp4") + (2**22).to_bytes(4) + b"mdat" + bytes(2**22 - 8), kind="mp4")
    monkeypatch.setattr(manifests, "MAX_VERIFIED_BYTES", 2**20)
    assert read(content) == Declarations(BY_PAINTER, Manifest(Signature.UNCHECKED, "Example Ltd", "Studio"))


def test_the_largest_file_that_is_hashed_fits_the_decoders_memory(sign):
    content = sign(PAINTED, content=clip("mp4") + box(b"mdat", bytes(250 * 2**20)), kind="mp4")
    with contextlib.closing(Decoder()) as decoder, decoder.open(io.BytesIO(content)) as opened:
        assert opened.inspect(read_declarations).manifest.signature == Signature.HOLDS


def identity_assertion(issuer):
    """A CAWG credential, in a COSE envelope with an empty signature. Its issuer is asked for a key first."""
    payload = {"referenced_assertions": [], "sig_type": "cawg.identity_claims_aggregation"}
    provider = {"id": "urn:example", "name": "Example"}
    identity = {
        "type": "cawg.social_media",
        "username": "a",
        "verifiedAt": "2025-01-01T00:00:00Z",
        "provider": provider,
    }
    credential = {
        "@context": ["https://www.w3.org/ns/credentials/v2", "https://cawg.io/identity/1.1/ica/context/"],
        "type": ["VerifiableCredential", "IdentityClaimsAggregationCredential"],
        "issuer": issuer,
        "validFrom": "2025-01-01T00:00:00Z",
        "credentialSubject": {"verifiedIdentities": [identity], "c2paAsset": payload},
    }
    text = json.dumps(credential).encode()
    header = b"\x53\xa2\x01\x27\x03\x6eapplication/vc"
    envelope = b"\xd2\x84" + header + b"\xa0\x59" + len(text).to_bytes(2) + text + b"\x58\x40" + bytes(64)
    return {"label": "cawg.identity", "data": {"signer_payload": payload, "signature": list(envelope), "pad1": []}}


def test_no_url_in_a_file_is_opened(sign, isolated, tmp_path):  # noqa: F811
    remote, identified = tmp_path / "remote.jpg", tmp_path / "identified.jpg"
    remote.write_bytes(sign(PAINTED, url="https://made-up.test/manifest"))
    identified.write_bytes(sign(PAINTED, assertions=[identity_assertion("did:web:made-up.test")]))
    ours = f"""
import sys
from {manifests.__name__} import read_manifest
print([len(read_manifest(open(path, "rb"))[1]) for path in sys.argv[1:]])
"""
    seen = isolated(sys.executable, "-c", ours, remote, identified)
    assert (seen.output, seen.names, seen.addresses) == ("[0, 1]", [], [])

    control = f"import c2pa, sys; c2pa.Reader(sys.argv[1], context=c2pa.Context.from_dict({{'verify': {OFFLINE}}}))"
    assert isolated(sys.executable, "-c", control, identified).names == ["made-up.test"]
