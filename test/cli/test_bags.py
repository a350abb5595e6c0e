"""Bags as owners have them give the contacts of the clean one, or a refusal that names the cause."""

import gzip
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest
import yaml
from support import FREE, samples_of

from contact_flow_filter import reference_urdf
from contact_flow_filter.errors import ContactFlowError, RecordingError
from contact_flow_filter.recording.bag import Bag
from contact_flow_filter.simulation.bags import as_messages, as_string, on_topics, write_topics

URDF = "--urdf", reference_urdf()
START = 1000 * 10**9


@pytest.fixture(scope="module")
def records(arm):
    """Until just after the first push begins."""
    return list(on_topics(as_messages(samples_of(trials=1)[:1950], arm.joint_names)))


@pytest.fixture(scope="module")
def contacts(invoke, tmp_path_factory):
    def replay(*arguments):
        out = tmp_path_factory.mktemp("replay") / "out.csv"
        invoke("replay", *arguments, "--csv", out)
        return out.read_text()

    return replay


@pytest.fixture(scope="module")
def clean(contacts, records, tmp_path_factory):
    table = contacts(written(tmp_path_factory.mktemp("clean") / "bag", records), *URDF)
    assert table.splitlines()[-1].startswith("1001.949000000,0,link_")
    return table


def written(path, records, *how):
    write_topics(path, records, *how)
    return path


def only_file(folder):
    (file,) = folder.glob(f"{folder.name}.*")
    return file


def split(path, records, parts=2, storage="mcap"):
    """With the metadata of its first part, as a copy made while recording goes on has."""
    path.mkdir()
    size = -(-len(records) // parts)
    for number in reversed(range(parts)):
        part = written(path.with_name("part"), records[number * size : (number + 1) * size], storage)
        file = only_file(part)
        file.rename(path / f"run_{number}{file.suffix}")
        (path / "metadata.yaml").write_text((part / "metadata.yaml").read_text().replace("part.", "run_0."))
        shutil.rmtree(part)
    return path


def edit_metadata(folder, **fields):
    document = yaml.safe_load((folder / "metadata.yaml").read_text())
    document["rosbag2_bagfile_information"] |= fields
    (folder / "metadata.yaml").write_text(yaml.safe_dump(document))
    return folder


def without_metadata(folder):
    (folder / "metadata.yaml").unlink()
    return folder


def description(text=None, topic="/robot_description", at=0.0):
    return topic, START + round(1e9 * at), as_string(reference_urdf().read_text() if text is None else text)


def ros1(path, records):
    return written(path.with_suffix(".bag"), records, "ros1")


def ros1_split_and_compressed(path, records):
    path.mkdir()
    written(path / "run_2026-03-01-09-59-59_0.bag", records[:999], "ros1", "lz4")
    written(path / "run_2026-03-01-10-00-00_1.bag", records[999:], "ros1", "bz2")
    return path


def no_metadata_and_twelve_parts(path, records):
    (split(path, records, 12) / "._run_0.mcap").write_bytes(b"from a Mac")
    return without_metadata(path)


def no_metadata_and_compressed_messages(path, records):
    return without_metadata(written(path, records, "sqlite3", "message"))


def metadata_of_the_first_part(path, records):
    written(path.with_name("other"), records[:9]).joinpath("other.mcap").rename(
        split(path, records) / "unrelated.mcap"
    )
    return path


def metadata_of_a_shorter_run_under_another_name(path, records):
    stale = written(path.with_name("short"), records[:1]) / "metadata.yaml"
    return stale.replace(written(path, records) / "metadata.yaml")


def metadata_cut_off(path, records):
    metadata = written(path, records) / "metadata.yaml"
    metadata.write_text(metadata.read_text()[:300] + "\0" * 50)
    return path


def a_lone_compressed_mcap(path, records):
    return only_file(written(path, records, "mcap", "file")).rename(path.with_name("run.mcap.zstd"))


def a_lone_compressed_db3(path, records):
    return only_file(written(path, records, "sqlite3", "file")).rename(path.with_name("run.db3.zstd"))


def a_gzipped_copy_beside_the_file(path, records):
    file = only_file(without_metadata(written(path, records, "mcap", "storage")))
    (path / f"{file.name}.gz").write_bytes(gzip.compress(file.read_bytes(), 1))
    return path


def a_killed_recorder_s_sqlite_log(path, records):
    file = only_file(written(path.with_name("live"), records, "sqlite3"))
    with closing(sqlite3.connect(file, isolation_level=None)) as database:
        late = database.execute("SELECT * FROM messages WHERE id > 1000").fetchall()
        database.executescript("DELETE FROM messages WHERE id > 1000; PRAGMA journal_mode=WAL; BEGIN")
        database.executemany("INSERT INTO messages VALUES (?, ?, ?, ?)", late).execute("COMMIT")
        return without_metadata(shutil.copytree(file.parent, path))


def a_name_that_is_no_uri(path, records):
    return written(path, records, "sqlite3").rename(path.with_name("run #2, 50%25 größer?"))


@pytest.mark.parametrize(
    "kind",
    [
        ros1,
        ros1_split_and_compressed,
        no_metadata_and_twelve_parts,
        no_metadata_and_compressed_messages,
        metadata_of_the_first_part,
        metadata_of_a_shorter_run_under_another_name,
        metadata_cut_off,
        a_lone_compressed_mcap,
        a_lone_compressed_db3,
        a_gzipped_copy_beside_the_file,
        a_killed_recorder_s_sqlite_log,
        a_name_that_is_no_uri,
    ],
)
def test_each_kind_gives_the_clean_contacts_and_is_left_as_it_was(kind, records, contacts, clean, tmp_path):
    def on_disk():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    bag, before = kind(tmp_path / "bag", records), on_disk()
    assert contacts(bag, *URDF) == clean
    assert on_disk() == before


def test_the_urdf_comes_from_the_bag_even_if_it_was_recorded_late(records, contacts, clean, tmp_path):
    assert contacts(written(tmp_path / "bag", [*records, description(at=1.9495)])) == clean


def test_one_arm_of_two_is_chosen_by_its_namespace(records, contacts, clean, tmp_path):
    left = [(f"/left{topic}", *rest) for topic, *rest in [description(), *records]]
    right = [(f"/right{topic}", *rest) for topic, *rest in [description("<robot/>"), *records[:9]]]
    bag, params = written(tmp_path / "bag", left + right), tmp_path / "arms.yaml"
    signs = {"/left/**": 1, "/right/**": -1}
    params.write_text(yaml.safe_dump({n: {"ros__parameters": {"effort_sign": s}} for n, s in signs.items()}))
    assert contacts(bag, "--params", params, "--namespace", "left") == clean
    with pytest.raises(ContactFlowError, match="--namespace"):
        contacts(bag, "--params", params)
    assert Bag(bag, "/right/joint_states").description() == ("/right/robot_description", "<robot/>")


def test_check_and_calibrate_take_the_bag_s_urdf(arm, invoke, tmp_path, capsys):
    moves = on_topics(as_messages(samples_of(FREE, 4), arm.joint_names))
    bag = written(tmp_path / "run.bag", [description(), *moves], "ros1")
    assert not invoke("check", bag, "--start", 4)
    assert f"'{arm.name}'" in capsys.readouterr().out
    invoke("calibrate", bag, "--out", tmp_path / "arm.yaml")
    assert yaml.safe_load((tmp_path / "arm.yaml").read_text())["report"]["smallest_force"] > 0


def test_the_urdf_is_the_one_that_held_during_the_stretch(records, tmp_path):
    texts = [description(text, at=at) for text, at in (("", 0), ("a", 0.1), ("a", 0.2), ("b", 1))]
    bag = Bag(written(tmp_path / "bag", [*texts, records[0], records[-1]]))
    assert replace(bag, end=0.9).description()[1] == "a"
    assert replace(bag, start=1.1).description()[1] == "b"
    with pytest.raises(RecordingError, match=r"2 different URDFs.*--urdf"):
        bag.description()


def test_a_missing_urdf_is_named(records, tmp_path):
    bag = Bag(written(tmp_path / "bag", [description(topic="/lbr/robot_description"), *records[:9]]))
    with pytest.raises(RecordingError, match=r"--urdf FILE.*/lbr/robot_description"):
        bag.description()


def test_other_joint_states_come_in_the_order_recorded(records, tmp_path):
    joints = [record for record in records[:9] if record[0] == "/joint_states"][:2]
    rail = replace(joints[0][2], name=["rail"])
    extra = [(topic, START + 5, rail) for topic in ("/rail", "/unrelated")]
    path = written(tmp_path / "bag", joints + extra)
    bag = Bag(path, wrench_topic=None, other_joint_topics=("rail", "/absent", "/joint_states"))
    assert [(stream, m.name[0]) for stream, m in bag.messages()] == [
        ("joint_states", name) for name in ("joint_1", "rail", "joint_1")
    ]


def test_a_file_that_is_left_out_is_named(records, tmp_path, caplog):
    bag = written(tmp_path / "bag", records[:10])
    only_file(written(tmp_path / "more", records[10:20])).rename(bag / "bag_1.mcap")
    shutil.copy(bag / "bag_1.mcap", bag / "recovered.mcap")
    assert len(list(Bag(bag).messages())) == 20
    assert "recovered.mcap" in caplog.text


def test_a_clock_that_was_set_while_recording_costs_no_time(records, tmp_path):
    late = [(topic, time + 18 * 10**17, message) for topic, time, message in records[9:20]]
    assert len(list(Bag(written(tmp_path / "bag", records[:9] + late)).messages())) == 20


def cut(data):
    return data[: len(data) // 2]


@pytest.mark.parametrize(
    ("how", "edit", "cause"),
    [
        (["mcap"], cut, "cut off.*mcap recover"),
        (["mcap"], lambda data: data[:8], "cut off.*mcap recover"),
        (["mcap", "file"], cut, "cut off: its compressed data"),
        (["sqlite3"], cut, r"cut off.*sqlite3 .* \.recover"),
        (["ros1"], cut, "no index.*rosbag reindex"),
        (["mcap", "storage"], lambda data: data[:900] + bytes(900) + data[1800:], "is damaged"),
        (["mcap"], lambda data: data.replace(b"ros2", b"ros1", 1), "profile 'ros1'"),
        (["mcap"], lambda data: data.replace(b"\3\0\0\0cdr", b"\3\0\0\0xyz"), "as 'xyz'"),
        (["mcap"], lambda data: b"", "is empty"),
        (["mcap"], lambda data: b"stamp,effort\n", "is not a bag"),
        (["mcap"], lambda data: b"PK\3\4" + data, "is an archive"),
        (["mcap"], lambda data: b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
)
def test_a_spoilt_file_is_refused_for_its_own_cause(records, tmp_path, how, edit, cause):
    bag = written(tmp_path / "bag", records[:300], *how)
    file = only_file(bag) if bag.is_dir() else bag
    file.write_bytes(edit(file.read_bytes()))
    with pytest.raises(RecordingError, match=cause) as refusal:
        list(Bag(bag).messages())
    assert str(file) in str(refusal.value)
    assert ("mcap recover" in str(refusal.value)) == ("mcap recover" in cause)


def test_a_spoilt_folder_is_refused_for_its_own_cause(records, tmp_path, caplog):
    def refused(path, cause):
        with pytest.raises(RecordingError, match=cause) as refusal:
            list(Bag(path).messages())
        assert "mcap recover" not in str(refusal.value)

    bag = split(tmp_path / "bag", records[:30], 3)
    refused(tmp_path / "nowhere", "no bag at")
    refused(tmp_path, "Give one bag in it: .*bag")
    refused(written(tmp_path / "silent", []), "no messages")
    edit_metadata(bag, relative_file_paths=[f"run_{number}.mcap" for number in range(3)])
    (bag / "run_1.mcap").unlink()
    refused(bag, r"lacks run_1\.mcap")
    assert len(list(Bag(without_metadata(bag)).messages())) == 20
    assert "are missing" in caplog.text
    shutil.copy(bag / "run_0.mcap", bag / "recovered.mcap")
    refused(bag, r"several recordings: recovered\.mcap, run_0")
