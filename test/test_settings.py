import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from contact_flow_filter.errors import SettingsError
from contact_flow_filter.files import share_directory
from contact_flow_filter.parameters import preset_file, read_parameters, resolved_topic
from contact_flow_filter.settings import Settings, declared
from contact_flow_filter.yaml_file import parse_yaml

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
    assert [load(path, assignments=each).seed for each in ([], ["seed:=3"])] == [2, 3]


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


@pytest.mark.parametrize("name", ["ur", "xarm"])
def test_presets_of_arms_with_no_torque_sensors(name):
    settings = load(preset_file(name))
    assert (settings.use_joint_torques, settings.use_base_wrench) == (False, True)


def test_the_annotated_file_has_every_default():
    parameters = read_parameters([share_directory() / "config" / "contact_flow_filter.yaml"])
    assert Settings.from_parameters(parameters) == Settings()
    empty = {name for name, value in Settings().to_parameters().items() if value in ([], None)}  # ROS refuses
    assert set(parameters) == {name for name, _ in declared()} - empty


def test_the_generated_files_are_current():
    from docs.generate import generated

    for path, text in generated().items():
        assert path.read_text("utf-8") == text, "run: make docs"


TWO_ARMS = """
/**: {ros__parameters: {seed: 1, display_rate: 5}}
/left/**: {ros__parameters: {seed: 2}}
/cell/right/contact_observer: {ros__parameters: {seed: 3}}
/camera/**: {ros__parameters: {exposure: 3}}
"""


def written(tmp_path, text):
    (tmp_path / "p.yaml").write_text(text)
    return [tmp_path / "p.yaml"]


@pytest.mark.parametrize(
    ("namespace", "seed"),
    [("/left", 2), ("left/", 2), ("/left/a", 2), ("/cell/right", 3), ("/right", 1), ("", 1)],
)
def test_each_namespace_gets_its_own_sections(tmp_path, namespace, seed):
    parameters = read_parameters(written(tmp_path, TWO_ARMS), namespace=namespace)
    assert parameters == {"seed": seed, "display_rate": 5}


def test_a_file_for_two_arms_needs_a_namespace(tmp_path):
    with pytest.raises(SettingsError, match=r"/cell/right, /left\. Choose one with --namespace"):
        read_parameters(written(tmp_path, TWO_ARMS))


def test_a_file_for_another_namespace_is_refused(tmp_path):
    files = written(tmp_path, "contact_observer: {ros__parameters: {seed: 2}}")
    with pytest.raises(SettingsError, match=r"put them under '/left/\*\*:'"):
        read_parameters(files, namespace="left")


def test_topics_resolve_as_in_ros():
    cases = [("a/b", None), ("a", "left"), ("a", "/left/"), ("/a", "left")]
    assert [resolved_topic(*case) for case in cases] == ["/a/b", "/left/a", "/left/a", "/a"]
    with pytest.raises(SettingsError, match="no ROS namespace"):
        resolved_topic("a", "my arm")


def test_other_nodes_parameters_are_left_alone(tmp_path, caplog):
    foreign = (
        "robot_description: <robot/>, update_rate: 500, speed: 2, joint: a, topics: {image: b}, x: 2024-02-30"
    )
    files = written(tmp_path, f"/**: {{ros__parameters: {{seed: 4, min_force: 3, {foreign}}}}}")
    assert read_parameters(files) == {"seed": 4}
    assert "Did you mean 'filter.min_force'" in caplog.text
    assert "robot_description" not in caplog.text
    with pytest.raises(SettingsError, match="Unknown parameter 'update_rate'"):
        load(*written(tmp_path, "contact_observer: {ros__parameters: {update_rate: 500}}"))


@pytest.mark.parametrize("name", [name for name, _ in declared() if len(name) > 10])
def test_a_typo_under_a_wildcard_gets_its_hint(tmp_path, name):
    typo = name[:-2] + name[-1]
    with pytest.raises(SettingsError, match=f"Unknown parameter '{typo}'. Did you mean"):
        load(*written(tmp_path, f"/**: {{ros__parameters: {{{typo}: 1}}}}"))


def test_files_that_were_joined_end_to_end(tmp_path):
    text = "/**: {ros__parameters: {seed: 1}}\n/**: {ros__parameters: {effort_sign: -1}}"
    assert read_parameters(written(tmp_path, text)) == {"seed": 1, "effort_sign": -1}


def test_only_the_simulator_reads_its_section():
    assert "joint_rate" not in read_parameters(preset="iiwa")
    assert read_parameters(preset="iiwa", namespace="/a", also=["joint_rate"])["joint_rate"] == 100


BOMB = ", ".join(["a0: &a0 [1, 1]", *(f"a{i + 1}: &a{i + 1} {{x: *a{i}, y: *a{i}}}" for i in range(40))])
HOSTILE = {
    "&a {b: *a}": "recursive",
    "&a [*a]": "recursive",
    "[" * 100_000: "nest",
    "{a: " * 20_000: "nested over",
    f"{{{BOMB}}}": "aliases written out",
    "[&a0 [], " + ", ".join(f"&a{i + 1} [*a{i}]" for i in range(2000)) + "]": "nested over",
    "2024-13-45": "'seed' cannot be '2024-13-45'",
    "9" * 50_000: "'seed' cannot be",
    "!!int x": "no int",
    "!!python/name:os.system ''": "tag",
    "{[1]: 2}": "key",
}


@pytest.mark.parametrize(("value", "message"), HOSTILE.items(), ids=range(len(HOSTILE)))
def test_hostile_yaml_is_refused_in_a_line(tmp_path, value, message):
    message = message if "'seed'" in message else f"not valid YAML.*{message}"
    files = written(tmp_path, f"contact_observer:\n  ros__parameters:\n    seed: {value}")
    for attempt in (lambda: load(*files), lambda: load(assignments=[f"seed:={value}"])):
        with pytest.raises(SettingsError, match=message) as refusal:
            attempt()
        assert len(str(refusal.value)) < 400


TEXT = st.text("ab01.e-:#~*&! \n'ü", max_size=12)
SCALARS = st.none() | st.booleans() | st.integers(-(10**30), 10**30) | st.floats(allow_nan=False) | TEXT


@given(st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner), max_leaves=20))
def test_yaml_reads_back_what_pyyaml_wrote(value):
    document = [value, value]  # the second is written as an alias
    assert parse_yaml(yaml.safe_dump(document), "it", SettingsError) == document


def test_yaml_merge_keys():
    text = "{a: &a {x: 1, y: 1}, b: &b {y: 2, z: 2}, c: {x: 3, <<: [*a, *b]}}"
    assert parse_yaml(text, "it", SettingsError) == yaml.safe_load(text)
