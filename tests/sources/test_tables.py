import datetime
import json
from compression import zstd

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from leafindex import BadInputError
from leafindex.blobs.files import File
from leafindex.sources.collection import Collection
from leafindex.sources.tables.cells import degrees, possible_dates
from tests.sources.helpers import labels, read, write, write_zip

CLEAN = """file,label,latitude,date,site
a.jpg,Érable,43.5,2024-03-25,"north, wet"
b.jpg,015,-1.25,2024-01-02,
"""
ROWS = [
    {
        "file": "a.jpg",
        "label": "Érable",
        "latitude": 43.5,
        "date": datetime.date(2024, 3, 25),
        "site": "north, wet",
    },
    {
        "file": "b.jpg",
        "label": "015",
        "latitude": -1.25,
        "date": datetime.date(2024, 1, 2),
        "site": None,
    },
]
VARIANTS = {
    "clean": CLEAN,
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "semicolons and decimal commas": "sep=;\nfile;label;latitude;date;site\n"
    "a.jpg;Érable;43,5;25.03.2024;north, wet\nb.jpg;015;-1,25;2.1.2024;",
    "tabs": "file\tlabel\tlatitude\tdate\tsite\n"
    "a.jpg\tÉrable\t43.5\t3/25/2024\tnorth, wet\nb.jpg\t015\t1.25 S\t1/2/2024",
    "title and blank rows": "Leaves, by species\n\n,,,,\n" + CLEAN.replace("\nb", "\n\n,,,,\nb"),
    "other names": CLEAN.replace(
        "file,label,latitude,date", " File Name , dwc:scientificName,decimalLatitude,EVENT_DATE"
    ),
    "spaces": CLEAN.replace(",Érable,", " ,  E\u0301rable\u00a0,").replace(',"', ', "'),
    "windows paths": CLEAN.replace("a.jpg", "C:\\Scans\\A.JPG").replace(
        "b.jpg", "C:\\Scans\\b.jpg"
    ),
    "no suffixes": CLEAN.replace(".jpg", ""),
    "repeated": CLEAN + CLEAN,
    "empty columns": CLEAN.replace("\n", ",,\n"),
}


@pytest.fixture
def images(tmp_path):
    return write(tmp_path / "images", {"a.jpg": "x", "b.jpg": "y"})


def joined(images, text, **options):
    write(images.parent, {"table.csv": text})
    return read(images, metadata=images.parent / "table.csv", **options)


def assert_clean(result):
    details, rejections = result
    assert rejections == []
    assert [
        {"file": name, "label": one.label, "latitude": one.latitude, "date": one.date, "site": None}
        | one.extra
        for name, one in details.items()
    ] == ROWS


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_variant_gives_the_clean_result(images, variant):
    assert_clean(joined(images, VARIANTS[variant]))


def test_json_lines_and_parquet(images, tmp_path):
    write(tmp_path, {"t.jsonl": "\n\n".join(json.dumps(row, default=str) for row in ROWS)})
    pq.write_table(pa.Table.from_pylist(ROWS), tmp_path / "t.parquet")
    write(tmp_path, {"t.csv.zst": zstd.compress(CLEAN.encode())})
    for name in ("t.jsonl", "t.parquet", "t.csv.zst"):
        assert_clean(read(images, metadata=tmp_path / name))
        assert_clean(read(tmp_path / name, image_root=images))


def test_a_workbook_is_read_as_it_is_shown(images, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the collection"])
    sheet = book.create_sheet()
    for row in (["Leaves"], [], list(ROWS[0]), *(list(row.values()) for row in ROWS)):
        sheet.append(row)
    sheet["B5"], sheet["B5"].number_format = 15, "000"
    book.save(path := tmp_path / "t.xlsx")
    assert_clean(read(images, metadata=path))
    sheet.merge_cells("B4:B5")
    book.save(path := tmp_path / "merged.xlsx")
    assert set(labels(images, metadata=path).values()) == {"Érable"}
    book.copy_worksheet(sheet)
    book.save(path := tmp_path / "two.xlsx")
    with pytest.raises(BadInputError, match="several sheets"):
        read(images, metadata=path)
    sheet["XFD1000000"] = "stray"
    book.save(path := tmp_path / "vast.xlsx")
    with pytest.raises(BadInputError, match="spans A1:XFD1000000"):
        read(images, metadata=path)


@pytest.mark.parametrize(
    ("text", "cause", "options"),
    [
        (CLEAN.encode("cp1252"), "--encoding cp1252", {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16"), "--encoding utf-16", {"encoding": "utf-16"}),
        (CLEAN.replace("file,", "Foto,"), "--column file=NAME", {"columns": {"file": "foto"}}),
        (
            CLEAN.replace("2024-01-02", "02/01/2024"),
            "line 3: the date '02/01/2024'",
            {"date_order": "dmy"},
        ),
        (CLEAN.replace("43.5", "43,5"), "line 2 has more cells", None),
        (CLEAN.replace('wet"', "wet"), "line 2: a stray quotation mark", None),
        (CLEAN.replace("site", "Label"), "several columns are named 'label'", None),
        (
            CLEAN.replace("label", "species").replace("site", "cultivar"),
            "--column label=NAME",
            None,
        ),
        (CLEAN.replace(".jpg", "1.jpg"), "no row matches any image", None),
        ("\n\n", "empty", None),
        (",,,\n,,,\n", "empty", None),
    ],
)
def test_an_ambiguous_table_is_refused_with_its_cause(images, text, cause, options):
    with pytest.raises(BadInputError, match=f"table.csv: .*{cause}"):
        joined(images, text)
    if options:
        assert_clean(joined(images, text, **options))


@pytest.mark.parametrize(
    ("text", "options", "label"),
    [
        (
            "image_name;species_id;species;genus;url\na.jpg;1;Acer opalus Mill.;Acer;http://x",
            {},
            "Acer opalus Mill.",
        ),
        ("file,genus,species\na.jpg,Quercus,ilex", {}, "Quercus ilex"),
        ("file,Genus,Species\na.jpg,Quercus,Rubra", {}, "Quercus rubra"),
        ("file,Genus,Species\na.jpg,Acer,RUBRA", {}, "Acer rubra"),
        ("file,Genus,Epithet\na.jpg,Quercus,Rubra L.", {}, "Quercus rubra L."),
        ("file,Genus,Species\na.jpg,Quercus,rubra L.", {}, "Quercus rubra L."),
        ("file,Genus,Species\na.jpg,Sorbus,Aria edulis", {}, "Aria edulis"),
        ("file,Genus,Species\na.jpg,Quercus,Red Oak", {}, "Red Oak"),
        ("file,Genus,Species\na.jpg,Quercus,quercus_ilex", {}, "quercus_ilex"),
        ("file,class\na.jpg,oak", {}, "oak"),
        ("file,class,family\na.jpg,Magnoliopsida,Fagaceae", {}, None),
        ("file,label\na.jpg,NA", {}, None),
        ("file,label,Sorte\na.jpg,grape,Ak", {"columns": {"label": "sorte"}}, "Ak"),
    ],
)
def test_which_column_is_the_label(images, text, options, label):
    assert joined(images, text, **options)[0]["a.jpg"].label == label


@pytest.mark.parametrize("zipped", [False, True])
def test_strays_on_both_sides_are_reported(images, caplog, zipped):
    if zipped:
        images = write_zip(images.with_suffix(".zip"), {"a.jpg": "x", "b.jpg": "y"})
    details, _ = joined(images, "file,label\na.jpg,oak\nlost.jpg,elm\n")
    assert [one.label for one in details.values()] == ["oak", None]
    assert "rows with no image: 1: line 3 (lost.jpg)" in caplog.text
    assert f"images with no row: 1: {images}{'!' * zipped}/b.jpg" in caplog.text


def test_a_row_never_lands_on_a_namesake_in_another_folder(tmp_path):
    images = write(tmp_path / "images", {"x/1.jpg": "x", "y/1.jpg": "y"})
    with pytest.raises(BadInputError, match=r"could be .*x/1\.jpg or .*y/1\.jpg"):
        joined(images, "file,label\n1.jpg,oak")
    for path in ("x/1.jpg", images / "x" / "1.jpg"):
        assert joined(images, f"file,label\n{path},oak", where={"label": "y"})[0]
        assert joined(images, f"file,label\n{path},oak", where={"label": "oak"})[0]


def test_a_bad_row_costs_only_its_image(images):
    for text, cause in (
        ("file,label\na.jpg,oak\na.jpg,elm\nb.jpg,ash", "lines 2 and 3"),
        (f"file,label\na.jpg,{'x' * 501}\nb.jpg,ash", "500 characters"),
    ):
        details, (rejection,) = joined(images, text)
        assert list(details) == ["b.jpg"]
        assert cause in rejection


def test_what_is_no_whole_date_is_kept_and_pointed_out(images, caplog):
    details, _ = joined(images, "file,date,kind\na.jpg,2019,Photo\nb.jpg,1/2/24,herbarium")
    assert (details["a.jpg"].kind, details["a.jpg"].extra) == (
        "photograph",
        {"verbatim_date": "2019"},
    )
    assert details["b.jpg"].extra == {"verbatim_date": "1/2/24", "verbatim_kind": "herbarium"}
    assert "line 2: the date '2019'" in caplog.text


@pytest.mark.parametrize(
    "text",
    ["2024/3/5", "2024:03:05 10:00:00", "20240305", "5 March 2024", "Mar 5, 2024", "5-Mar-2024"],
)
def test_dates_with_one_reading(text):
    assert set(possible_dates(text).values()) == {datetime.date(2024, 3, 5)}


@pytest.mark.parametrize(
    ("text", "axis", "value"),
    [
        ("\u22123,5°", "latitude", "-3.5"),
        ("43°30'36\"N", "latitude", "43.51"),
        ("-43°30'36\"", "latitude", "-43.51"),
        ("N 48.5", "latitude", "48.5"),
        ("s48 30", "latitude", "-48.5"),
        ("3.5 W", "longitude", "-3.5"),
        ("135", "longitude", "135"),
        *((text, "latitude", None) for text in ("135", "3.5 W", "N 3 S", "inf", "48 2", "4°75'N")),
    ],
)
def test_coordinates(text, axis, value):
    assert degrees(text, axis) == value


def test_taxon_ids_are_copied_from_their_usual_columns(images):
    text = "file,taxonKey,gbif_species_id,POWO ID\na.jpg,7,5.0,304293-2\nb.jpg,2 880 539,NA,"
    details, _ = joined(images, text)
    assert details["a.jpg"].extra == {
        "taxonKey": "7",
        "gbif_species_id": "5.0",
        "POWO ID": "304293-2",
        "gbif_taxon_key": "5",
        "powo_id": "304293-2",
    }
    assert details["b.jpg"].extra["gbif_taxon_key"] == "2880539"


def test_a_cell_as_long_as_an_exported_vector_is_read(images):
    vector = json.dumps([0.00012345] * 12_288)
    details, _ = joined(images, f'id,source,label,vector:sdepr\n1,a.jpg,oak,"{vector}"')
    assert details["a.jpg"].label == "oak"


def test_a_header_that_no_separator_can_read_is_not_called_empty(images):
    with pytest.raises(BadInputError, match="line 1: a stray quotation mark"):
        joined(images, '"file,label\na.jpg,oak')


def test_archives_are_not_listed_once_all_are_finished(tmp_path, monkeypatch):
    write(tmp_path, {"t.csv": "file,label\na.jpg,oak"})
    write_zip(tmp_path / "x.zip", {"a.jpg": "x"})
    collection = Collection.of([tmp_path], metadata=tmp_path / "t.csv")
    finished = {part.digest for part in collection.parts()}
    with monkeypatch.context() as patch:
        patch.setattr(File, "open", lambda file: pytest.fail(f"{file.uri} was opened"))
        assert {part.digest for part in collection.parts(finished)} == finished
    write_zip(tmp_path / "y.zip", {"a.jpg": "y"})
    with pytest.raises(BadInputError, match=r"could be .*x\.zip.* or .*y\.zip"):
        list(collection.parts(finished))


@pytest.mark.parametrize("path", ["a/" * 2500, "x" * 300, "\0", "\ud800"], ids=range(4))
def test_a_path_that_no_file_can_have_matches_nothing(images, path, caplog):
    table = images.parent / "t.jsonl"
    table.write_text("\n".join(json.dumps({"file": f"{images}/{one}"}) for one in ("a.jpg", path)))
    details, (rejection,) = read(table)
    assert list(details) == ["a.jpg"]
    assert "no such file (line 2" in rejection
    assert list(read(images, metadata=table)[0]) == ["a.jpg", "b.jpg"]
    assert b"rows with no image: 1: line 2" in caplog.text.encode()  # as a log file would
