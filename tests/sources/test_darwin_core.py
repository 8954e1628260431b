import pytest

from leafindex.records import parse_details
from leafindex.sources.collection import Collection
from tests.sources.helpers import meta_xml, tsv, write, write_zip

SITE = "https://example.org"


def listed(root, core, media=(), change=lambda xml: xml, writer=write):
    """Details by the end of the URL, from rows given as dictionaries. Nothing is downloaded."""
    files = {"meta.xml": change(meta_xml(core[0], media[0] if media else ()))}
    for name, rows in (("occurrence.txt", core), ("multimedia.txt", media or [{}])):
        files[name] = tsv(rows[0], *(row.values() for row in rows))
    return {
        item.source.removeprefix(f"{SITE}/"): parse_details(item.fields, item.source)
        for item in Collection.of([writer(root, files)]).items()
    }


@pytest.mark.parametrize(
    "credit", [("Zoë", "", "CC BY", ""), ("", "Zoë", "", "CC BY"), ("Zoë", SITE, "CC BY", "")]
)
def test_of_two_terms_with_one_name_the_filled_one_counts(tmp_path, credit):
    def namespaces(xml):
        dwc = "http://rs.tdwg.org/dwc/terms/"
        xml = xml.replace(f"{dwc}dc_", "http://purl.org/dc/elements/1.1/")
        return xml.replace(f"{dwc}dcterms_", "http://purl.org/dc/terms/")

    terms = ("dc_creator", "dcterms_creator", "dc_rights", "dcterms_rights")
    media = {"id": 1, "accessURI": f"{SITE}/a", **dict(zip(terms, credit, strict=True))}
    found = listed(tmp_path, [{"id": 1, "recordedBy": "Collector"}], [media], namespaces)["a"]
    assert (found.contributor, found.license) == ("Zoë", "CC BY")


@pytest.mark.parametrize(
    ("terms", "label"),
    [
        ({"scientificName": "Quercus robur L."}, "Quercus robur"),
        ({"scientificName": "Quercus robur"}, "Quercus robur"),
        ({"scientificName": "Quercus robur subsp. brutia (Ten.) O.Schwarz"}, "Quercus robur"),
        ({"species": "", "scientificName": "Quercus robur Linnaeus, 1753"}, "Quercus robur"),
        ({"genus": "Quercus", "specificEpithet": "robur"}, "Quercus robur"),
        ({"genus": "Quercus", "specificEpithet": "Robur", "species": ""}, "Quercus robur"),
        ({"genus": "Quercus", "species": "robur"}, "Quercus robur"),
        ({"species": "Aria edulis", "scientificName": "Sorbus aria (L.) Crantz"}, "Aria edulis"),
        ({"scientificName": "Quercus x rosacea Bechst."}, "Quercus \u00d7 rosacea"),
        ({"scientificName": "Quercus robur x petraea"}, "Quercus robur x petraea"),
        ({"scientificName": "Vitis vinifera L. 'Ak'"}, "Vitis vinifera 'Ak'"),
        ({"scientificName": "Quercus L."}, None),
        ({"scientificName": "Quercus sp.", "genus": "Quercus", "specificEpithet": "sp."}, None),
    ],
)
def test_a_species_has_one_label(tmp_path, terms, label):
    assert (
        listed(tmp_path, [{"id": 1, "associatedMedia": f"{SITE}/a", **terms}])["a"].label == label
    )


@pytest.mark.parametrize("writer", [write, write_zip])
def test_meta_xml_as_other_programs_write_it(tmp_path, writer):
    def spelled(xml):
        return xml.replace("<location>", "<location>./").replace("<coreid", "<coreId")

    core = {"id": 1, "species": "Acer opalus", "taxonKey": 8, "speciesKey": 7}
    core["associatedMedia"] = f"{SITE}/a | {SITE}/b"
    media = {"id": 1, "identifier": f"{SITE}/a", "license": "CC0"}
    found = listed(tmp_path / "a.zip", [core], [media], spelled, writer)
    assert {name: (one.label, one.license) for name, one in found.items()} == {
        "a": ("Acer opalus", "CC0"),
        "b": ("Acer opalus", None),
    }
    assert found["a"].extra == {"speciesKey": "7", "taxonKey": "8", "gbif_taxon_key": "7"}


def test_documents_and_iiif_manifests_are_no_images(tmp_path):
    rows = [
        ("StillImage", "application/pdf", "sheet"),
        ("InteractiveResource", "application/ld+json", "iiif/1"),
        ("StillImage", "", "iiif/2/manifest"),
        ("", "", "iiif/2/info.json"),
        ("http://purl.org/dc/dcmitype/Text", "", "notes"),
        ("http://purl.org/dc/dcmitype/StillImage", "image/jpeg", "iiif/2/full/max/0/default.jpg"),
        ("", "application/octet-stream", "7"),
    ]
    media = [{"id": 1, "type": a, "format": b, "identifier": f"{SITE}/{c}"} for a, b, c in rows]
    core = {"id": 1, "associatedMedia": f"{SITE}/sheet|{SITE}/label.PDF"}
    assert list(listed(tmp_path, [core], media)) == ["iiif/2/full/max/0/default.jpg", "7"]
