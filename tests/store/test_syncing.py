import errno
import fcntl
import os
import stat
import sys

import pytest

from leafindex.blobs.folder import FolderBlobs


@pytest.fixture
def mac(monkeypatch):
    """Makes F_FULLFSYNC fail with the error given."""

    def failing_with(code):
        def fail(*_):
            raise OSError(code, os.strerror(code))

        monkeypatch.setattr(sys, "platform", "darwin")
        monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
        monkeypatch.setattr(fcntl, "fcntl", fail)

    return failing_with


def test_a_network_share_gets_the_sync_that_it_has(mac, tmp_path, monkeypatch):
    synced = []

    def only_files(descriptor):
        if stat.S_ISDIR((status := os.fstat(descriptor)).st_mode):
            raise OSError(errno.EINVAL, "Invalid argument")
        synced.append(status.st_ino)

    mac(errno.ENOTSUP)
    monkeypatch.setattr(os, "fsync", only_files)
    assert FolderBlobs(tmp_path).create("commits/0", b"data")
    assert synced == [(tmp_path / "commits" / "0").stat().st_ino]


def test_a_sync_that_really_fails_is_an_error(mac, tmp_path):
    mac(errno.EIO)
    with pytest.raises(OSError, match="Input/output"):
        FolderBlobs(tmp_path).create("commits/0", b"data")
