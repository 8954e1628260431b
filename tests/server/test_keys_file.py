import os

from leafindex.blobs import folder
from leafindex.server.keys import add_key, revoke_key


def test_a_revocation_is_synced_and_the_file_stays_private(tmp_path, monkeypatch):
    path, synced = tmp_path / "keys.json", []
    add_key(path, "ann", "read")
    monkeypatch.setattr(folder, "_sync", lambda file: synced.append(os.fstat(file).st_ino))
    revoke_key(path, "ann")
    assert synced == [path.stat().st_ino, tmp_path.stat().st_ino]
    assert path.stat().st_mode & 0o077 == 0
