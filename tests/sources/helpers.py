"""Read a collection as an ingest does, short of describing it."""

import io
import pickle
import tarfile
import zipfile

from leafindex import BadInputError
from leafindex.records import image_id, parse_details
from leafindex.sources.collection import Collection


def read(*sources, **options):
    """Details by file name, and rejections. Parts travel as they would to another process."""
    details, rejections = {}, []
    for part in Collection.of(sources, **options).parts():
        for item in pickle.loads(pickle.dumps(part)).items():
            try:
                if isinstance(item, BadInputError):
                    raise item
                item.read()
                details[item.source.rpartition("/")[2]] = parse_details(item.fields, item.source)
            except BadInputError as error:
                rejections.append(str(error))
    return details, rejections


def labels(*sources, **options):
    details, rejections = read(*sources, **options)
    assert rejections == []
    return {name: found.label for name, found in details.items()}


def truth(photos):
    """Labels by image id, found without the code under test."""
    return {image_id(path.read_bytes()): path.parent.name for path in photos.glob("*/*.jpg")}


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def write_zip(path, files, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, compression)
    return path


def write_tar(path, files):
    with tarfile.open(path, "w" if path.suffix == ".tar" else f"w:{path.suffix[1:]}") as archive:
        for name, content in files.items():
            data = content.encode() if isinstance(content, str) else content
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return path


def meta_xml(core_terms, media_terms, headers=1):
    def table(tag, row_type, name, key, terms):
        fields = "".join(
            f'<field index="{at}" term="http://rs.tdwg.org/dwc/terms/{term}"/>'
            for at, term in enumerate(terms)
        )
        return (
            f'<{tag} encoding="UTF-8" fieldsTerminatedBy="\\t" linesTerminatedBy="\\n" '
            f'fieldsEnclosedBy="" ignoreHeaderLines="{headers}" rowType="{row_type}">'
            f'<files><location>{name}</location></files><{key} index="0"/>{fields}</{tag}>'
        )

    occurrence, multimedia = (
        "http://rs.tdwg.org/dwc/terms/Occurrence",
        "http://rs.gbif.org/terms/1.0/Multimedia",
    )
    core = table("core", occurrence, "occurrence.txt", "id", core_terms)
    media = table("extension", multimedia, "multimedia.txt", "coreid", media_terms)
    return (
        f'<archive xmlns="http://rs.tdwg.org/dwc/text/">{core}{media * bool(media_terms)}</archive>'
    )


def tsv(*rows):
    return "".join("\t".join(map(str, row)) + "\n" for row in rows)
