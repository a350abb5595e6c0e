import pytest

from contact_flow_filter.errors import SettingsError
from contact_flow_filter.files import share_directory
from contact_flow_filter.parameters import preset_file, read_parameters
from contact_flow_filter.settings import Settings, declared

BODY = (
    "ros__parameters: {gravity: [0, 0, -9.8], observer: {bandwidth: 100}, "
    "filter.min_force: 1e-3, use_sim_time: true}"
)
EXPECTED = Settings(gravity=(0.0, 0.0, -9.8), observer={"bandwidth": 100.0}, filter={"min_force": 0.001})


def load(*files, assignments=()):
    return Settings.from_parameters(read_parameters(files, assignments))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "keys",
    [
        ["/**"],
        ["contact_observer"],
        ["/left/contact_estimator"],
        ["left", "contact_observer"],
        ["/*/contact_observer"],
        ["/left/**"],
    ],
)
def test_files_as_people_save_them(tmp_path, keys, encoding):
    lines = [
        "# für den Arm",
        *("  " * depth + f"{key}:" for depth, key in enumerate(keys)),
        "  " * len(keys) + BODY,
    ]
    lines += ["controller_manager:", "  ros__parameters: {update_rate: 1000}"]
    (tmp_path / "my params.yaml").write_bytes("\r\n".join(lines).encode(encoding))
    assert load(tmp_path / "my params.yaml") == EXPECTED


@pytest.mark.parametrize("sign", ["-1", "-1.0", "'-1'"])
def test_a_sign_as_people_type_it(sign):
    assert load(assignments=[f"effort_sign:={sign}"]).effort_sign == -1


def test_an_assignment_overrides_a_named_node_which_overrides_the_wildcard(tmp_path):
    path = tmp_path / "p.yaml"
    path.write_text("contact_observer: {ros__parameters: {seed: 2}}\n/**: {ros__parameters: {seed: 1}}")
    assert [load(path, assignments=given).seed for given in ([], ["seed:=3"])] == [2, 3]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1", "ros__parameters"),
        ("/**:\n\tros__parameters: {}", "not valid YAML"),
        ("/**: {ros__parameters: {use_base_wrenh: false}}", "Did you mean 'use_base_wrench'"),
        (
            "{contact_observer: {ros__parameters: {seed: 1}}, "
            "contact_estimator: {ros__parameters: {seed: 2}}}",
            "'seed' different",
        ),
        ("#" * 2_000_000, "over 1 MB"),
    ],
    ids=range(5),
)
def test_a_bad_file_is_named(tmp_path, text, message):
    (tmp_path / "p.yaml").write_text(text)
    with pytest.raises(SettingsError, match=message):
        load(tmp_path / "p.yaml")


@pytest.mark.parametrize(
    "assignment", ["gravity:=[0, 9.81]", "filter.min_force:=.nan", "effort_sign:=2", "seed:=one", "seed=1"]
)
def test_a_bad_value_is_named(assignment):
    with pytest.raises(SettingsError, match=assignment.replace(":", "").partition("=")[0]):
        load(assignments=[assignment])


@pytest.mark.parametrize(("name", "sign"), [("fr3", 1), ("panda", 1), ("iiwa", -1), ("gen3", -1)])
def test_presets(name, sign):
    settings = load(preset_file(name))
    assert (settings.effort_sign, settings.use_base_wrench) == (sign, False)


def test_the_annotated_file_has_every_default():
    parameters = read_parameters([share_directory() / "config" / "contact_flow_filter.yaml"])
    assert Settings.from_parameters(parameters) == Settings()
    empty = {name for name, value in Settings().to_parameters().items() if value in ([], None)}  # ROS refuses
    assert set(parameters) == {name for name, _ in declared()} - empty


def test_the_generated_files_are_current():
    from docs.generate import generated

    for path, text in generated().items():
        assert path.read_text("utf-8") == text, "run: make docs"
