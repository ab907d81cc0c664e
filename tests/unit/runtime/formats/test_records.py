import gzip
import random

import pytest
from mutations import check_mutations

from tflower.runtime import errors
from tflower.runtime.formats.checksums import masked_crc32c
from tflower.runtime.formats.records import RecordWriter, read_records

RECORDS = [b"first", b"", random.Random(0).randbytes(40_000), b"last"]
COMPRESSIONS = [None, "GZIP", "ZLIB"]


def write(path, records=RECORDS, compression=None):
    with RecordWriter(path, compression) as writer:
        for record in records:
            writer.write(record)
    return path.read_bytes()


def read_until_loss(path, message, compression=None):
    records = []
    with pytest.raises(errors.DataLossError, match=message):
        for record in read_records(path, compression):
            records.append(record)
    return records


def test_an_empty_record_has_tensorflows_bytes(tmp_path):
    assert write(tmp_path / "data", [b""]).hex() == "000000000000000029039807d8ea82a2"


@pytest.mark.parametrize("compression", COMPRESSIONS)
@pytest.mark.parametrize("records", [RECORDS, []], ids=["some", "none"])
def test_records_come_back(tmp_path, compression, records):
    write(tmp_path / "data", records, compression)
    assert list(read_records(tmp_path / "data", compression)) == records


def test_joined_gzip_files_read_as_one(tmp_path):
    path = tmp_path / "data"
    path.write_bytes(gzip.compress(write(path)) * 2)
    assert list(read_records(path, "GZIP")) == RECORDS * 2


@pytest.mark.parametrize(("position", "fault"), [(38, "its length fails"), (60, "its data fails")])
def test_damage_is_reported_after_the_good_records(tmp_path, position, fault):
    path = tmp_path / "data"
    data = bytearray(write(path))
    data[position] ^= 1
    path.write_bytes(data)
    assert read_until_loss(path, f"offset 37 of '.*data' is damaged: {fault}") == RECORDS[:2]


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_a_cut_is_reported_after_the_good_records(tmp_path, compression):
    path = tmp_path / "data"
    path.write_bytes(write(path, RECORDS, compression)[:30_000])
    assert read_until_loss(path, "offset 37 .* cut short", compression) == RECORDS[:2]


def test_records_before_a_fault_in_the_compression_are_not_lost(tmp_path):
    path = tmp_path / "data"
    path.write_bytes(write(path, [b"a", b"b"], "ZLIB")[:-4] + bytes(4))
    assert read_until_loss(path, "not valid ZLIB data", "ZLIB") == [b"a", b"b"]


def test_a_huge_length_is_not_allocated(tmp_path):
    length = (1 << 62).to_bytes(8, "little")
    (tmp_path / "data").write_bytes(length + masked_crc32c(length).to_bytes(4, "little") + b"little")
    assert read_until_loss(tmp_path / "data", "cut short") == []


def test_mistakes_about_compression_are_explained(tmp_path):
    write(tmp_path / "data", RECORDS, "GZIP")
    assert read_until_loss(tmp_path / "data", "seems to need the compression 'GZIP'") == []
    with pytest.raises(errors.InvalidArgumentError, match="'LZ4' is not"):
        RecordWriter(tmp_path / "data", "LZ4")


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_flushed_records_are_visible_and_a_closed_writer_refuses_more(tmp_path, compression):
    with RecordWriter(tmp_path / "data", compression) as writer:
        writer.write(b"early")
        writer.flush()
        assert next(read_records(tmp_path / "data", compression)) == b"early"
    with pytest.raises(errors.FailedPreconditionError, match="closed"):
        writer.write(b"late")


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_mutated_files(tmp_path, compression):
    path = tmp_path / "data"

    def parse(data):
        path.write_bytes(data)
        assert set(read_records(path, compression)) <= {b"one", b"two" * 9}

    check_mutations(write(path, [b"one", b"two" * 9], compression), parse)
