"""The image map: which entry an image gets, what a container makes of it, and which maps are refused."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from apiserver.config import ImageConfig, StartupError
from apiserver.manifests.images import read_images
from apiserver.node.environment import command_line
from apiserver.node.images import find_image
from apiserver.testing import ApiServer
from tests.node.support import IDLE, await_phase, await_state, container, mounted, pod, shell, status_of
from tests.support.programs import program
from tests.support.workloads import events_about, kubectl

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="needs bubblewrap"),
    pytest.mark.usefixtures("bubblewrap"),
]
APP = "example.test/app:*"
DIGEST = "@sha256:" + "a" * 64


@pytest.fixture
def source(tmp_path):
    """Its name has the signs that separate an overlay's options."""
    folder = tmp_path / "a,b:c"
    (folder / "sub").mkdir(parents=True)
    (folder / "sub/file").write_text("old\n")
    return folder


@pytest.fixture
def rootfs(tmp_path):
    root = tmp_path / "rootfs"
    for folder in ("bin", "etc", "run/app", "var", "tmp"):
        (root / folder).mkdir(parents=True)
    for name in ("sh", "cat", "ls", "sleep", "touch"):
        shutil.copy(program(name), root / "bin" / name)
        libraries = subprocess.run(["ldd", program(name)], capture_output=True, text=True).stdout.split()
        for library in (Path(word) for word in libraries if word.startswith("/")):
            (root / library.parent.relative_to("/")).mkdir(parents=True, exist_ok=True)
            shutil.copy(library, root / library.relative_to("/"))
    (root / "var/run").symlink_to("/run")
    (root / "etc/motd").write_text("the image\n")
    return root


def outputs(server, *containers, **spec):
    """The words that each container prints."""
    server.apply(pod("p", *containers, restartPolicy="Never", **spec))
    server.wait_for("pods", "p", lambda found: found["status"]["phase"] in ("Succeeded", "Failed"), timeout=30)
    return [kubectl(server, "logs", "p", "-c", each["name"]).split() for each in containers]


@pytest.mark.parametrize(
    ("pattern", "name", "matches"),
    [
        ("redis:*", "redis", True),
        ("redis:*", "docker.io/library/redis:7", True),
        ("redis:*", "index.docker.io/redis:7", True),
        ("redis:*", f"redis:7{DIGEST}", True),
        ("redis", "docker.io/library/redis:latest", True),
        ("docker.io/library/redis:latest", "redis", True),
        ("docker.io/bitnami/redis:*", "bitnami/redis:7", True),
        ("localhost:5000/app:latest", "localhost:5000/app", True),
        ("redis", "redis:7", False),
        ("redis:7", f"redis:7{DIGEST}", False),
        ("redis:latest", f"redis{DIGEST}", False),
        ("redis:*", "bitnami/redis:7", False),
        ("redis:*", "example.test/redis:7", False),
        ("app:*", "localhost/app:1", False),
        ("example.test/shop:1.*", "example.test/shop:2.0", False),
    ],
)
def test_a_name_matches_however_it_is_written(pattern, name, matches):
    assert (find_image([ImageConfig(pattern=pattern)], name) is not None) == matches


def test_the_first_match_counts():
    images = read_images({"redis:7": "simulated", "redis:*": {}}, Path())
    assert [find_image(images, name).is_simulated for name in ("docker.io/redis:7", "redis:8")] == [True, False]


@pytest.mark.parametrize(
    ("fields", "argv"),
    [
        ({}, ["entry", "$(A)", "cmd"]),
        ({"args": ["$(A)"]}, ["entry", "$(A)", "a"]),
        ({"command": ["own"]}, ["own"]),
        ({"command": ["own"], "args": ["x"]}, ["own", "x"]),
    ],
)
def test_command_and_args_combine_with_the_images(fields, argv):
    image = ImageConfig(pattern="*", entrypoint=("entry", "$(A)"), cmd=("cmd",))
    assert command_line(fields, {"A": "a"}, image) == argv


def test_a_pod_overrides_the_images_variables_folder_and_user():
    show = 'echo $A $B "$0" $PWD $(id -u):$(id -g)'
    image = {"entrypoint": ["sh", "-c", show], "cmd": ["-"], "env": {"A": "1", "B": "2"}}
    own = {"env": [{"name": "B", "value": "3"}], "workingDir": "/own", "securityContext": {"runAsUser": 5}}
    with ApiServer(nodes=1, images={APP: {**image, "workingDir": "/app", "user": "7:8"}, "*": image}) as server:
        assert outputs(
            server, container(), container("own", image="example.test/app:2", args=["$(A)"], **own), container("root")
        ) == [["1", "2", "-", "/app", "7:8"], ["1", "3", "$(A)", "/own", "5:0"], ["1", "2", "-", "/", "0:0"]]


def test_each_container_writes_to_its_own_copy_of_the_files(source):
    files = {"/app": source, "/usr/share/app/one": source / "sub/file"}
    script = "echo new >> /app/sub/file && echo new >> /usr/share/app/one && cat /app/sub/file /usr/share/app/one"
    script += " && rm -r /app/sub && ls /app"
    with ApiServer(nodes=1, images={"*": {"files": files, "user": 1000}}) as server:
        stranger = shell("touch /app/new 2>/dev/null || echo denied", "c", securityContext={"runAsUser": 5})
        assert outputs(
            server, shell(script, "a"), shell(script, "b", **mounted("/app/v")), stranger, volumes=[{"name": "v"}]
        ) == [
            ["old", "new", "old", "new"],
            ["old", "new", "old", "new", "v"],
            ["denied"],
        ]
    assert {path.name for path in source.rglob("*")} == {"sub", "file"}
    assert (source / "sub/file").read_text() == "old\n"


def test_files_are_copied_where_no_overlay_can_be_made():
    """The machine's /dev has mounts inside it, and devices, which are left out."""
    with ApiServer(nodes=1, images={APP: {"files": {"/app": "/dev"}}}) as server:
        script = "touch /app/new && ls -d /app/new /app/fd /app/null 2>/dev/null"
        assert outputs(server, shell(script)) == [["/app/fd", "/app/new"]]
    assert not Path("/dev/new").exists()


def test_files_do_not_show_a_kubeconfig(source, monkeypatch):
    source = source.rename(source.with_name("src"))
    (source / "config").write_text("secret")
    monkeypatch.setenv("KUBECONFIG", str(source / "config"))
    with ApiServer(nodes=1, images={APP: {"files": {"/app": source}}}) as server:
        assert outputs(server, shell("touch /app/new /app/sub/new && ls /app")) == [["new", "sub"]]
    assert not list(source.rglob("new"))


def test_a_root_takes_the_place_of_the_machines_files(rootfs, source):
    before = sorted(rootfs.rglob("*"))
    image = {"root": rootfs, "files": {"/var/run/app/src": source}, "entrypoint": ["sh", "-c", IDLE]}
    script = f"""
        echo changed >> /etc/motd; cat /etc/motd /run/app/src/sub/file /run/secrets/kubernetes.io/*/namespace
        ls {sys.executable} 2>/dev/null || echo " absent"
    """
    with ApiServer(nodes=1, images={APP: image}) as server:
        server.apply(pod())
        server.wait_for("pods", "p", "Ready", timeout=30)
        printed = kubectl(server, "exec", "p", "--", "sh", "-c", script)
    assert printed.split() == ["the", "image", "changed", "old", "default", "absent"]
    assert sorted(rootfs.rglob("*")) == before
    assert (rootfs / "etc/motd").read_text() == "the image\n"


def test_a_root_is_read_only_for_a_strange_user_or_by_the_pods_wish(rootfs):
    script = "for path in /etc/new /tmp/new; do touch $path 2>/dev/null && echo $path; done; true"
    with ApiServer(nodes=1, images={"*": {"root": rootfs}}) as server:
        assert outputs(
            server,
            shell(script, "a", securityContext={"runAsUser": 5}),
            shell(script, "b", securityContext={"readOnlyRootFilesystem": True}),
        ) == [["/tmp/new"], []]


def test_an_image_that_matches_nothing_is_not_pulled_until_a_script_stands_in():
    with ApiServer(nodes=1, images={APP: {}}) as server:
        server.apply(pod("p", shell(image="example.test/apq:1")))
        message = await_state(server, "waiting", "ImagePullBackOff")["state"]["waiting"]["message"]
        assert "ErrImagePull" in message
        assert 'add "example.test/apq:1": {entrypoint: [PROGRAM]}' in message
        server.apply(pod("never", shell(image="other", imagePullPolicy="Never")))
        await_state(server, "waiting", "ErrImageNeverPull", pod="never")
        server.script(name="p", behavior="succeed")
        server.wait_for("pods", "p", lambda found: status_of(found)["restartCount"])


def test_a_new_image_changes_what_a_container_is():
    with ApiServer(nodes=1, images={"example.test/app:1": "simulated", APP: {"cmd": ["sh", "-c", "exit 3"]}}) as server:
        server.apply(pod("p", container(), restartPolicy="OnFailure"))
        await_phase(server, "Running")
        server.settle()
        assert not [each for each in events_about(server, "p") if each["type"] == "Warning"]
        server.patch(
            "pods",
            "p",
            {
                "spec": {
                    "containers": [{**server.get("pods", "p")["spec"]["containers"][0], "image": "example.test/app:2"}]
                }
            },
        )
        assert await_state(server, "waiting", "CrashLoopBackOff")["lastState"]["terminated"]["exitCode"] == 3


@pytest.mark.parametrize(
    ("fields", "reason", "words"),
    [
        ({}, "CreateContainerError", "no command specified"),
        ({"args": ["id"], "securityContext": {"runAsNonRoot": True}}, "CreateContainerConfigError", "will run as root"),
    ],
)
def test_what_an_image_cannot_run_waits(fields, reason, words):
    with ApiServer(nodes=1, images={APP: {}}) as server:
        server.apply(pod("p", container(**fields)))
        assert words in await_state(server, "waiting", reason)["state"]["waiting"]["message"]


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ("{command: [a]}", 'the key "command" is unknown'),
        ("{files: {/app: ./gone}}", "files: /app: there is no file or folder"),
        ("{files: {app: .}}", "must be an absolute path"),
        ("{files: {/: .}}", "give that folder as root"),
        ("{root: ./gone}", "root: there is no file or folder"),
        ("{root: images.yaml}", "is not a folder"),
        ("{entrypoint: python -m shop}", "entrypoint must be a list"),
        ("{cmd: [--version, 1.10]}", "cmd: word 2 must be a string"),
        ("{env: [A=b]}", "env must be a map"),
        ("{env: {A: yes}}", "env: A must be a string"),
        ("{user: nginx}", "user must be a number"),
        ("{user: }", "user must be a number"),
        ("{root: }", "root must be a string"),
        ("{user: -1}", "user must be a number"),
        ("{workingDir: app}", "workingDir must be an absolute path"),
        ("simulate", "the value must be simulated"),
    ],
)
def test_a_bad_map_is_refused_with_its_file_and_key(tmp_path, entry, words):
    file = tmp_path / "images.yaml"
    file.write_text(f'"shop:*": {entry}\n')
    with pytest.raises(StartupError) as refusal:
        ApiServer(nodes=1, images=file)
    assert str(refusal.value).startswith(f'{file}: "shop:*": ')
    assert words in str(refusal.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_is_read_as_it_was_saved_and_its_paths_start_from_its_folder(tmp_path, encoding):
    (tmp_path / "src").mkdir()
    text = "---\r\n---\r\nshop: {files: {/app: ./src}}\r\n---\r\nagent: simulated\r\n"
    (tmp_path / "images.yaml").write_bytes(text.encode(encoding))
    shop, agent = read_images(tmp_path / "images.yaml", Path("/"))
    assert (shop.files, agent.is_simulated) == ({"/app": tmp_path / "src"}, True)


@pytest.mark.parametrize("settings", [{}, {"nodes": 1, "runtime": "simulated"}])
def test_a_map_needs_nodes_and_processes(settings):
    with pytest.raises(StartupError, match="an image map needs"), ApiServer(images={}, **settings):
        pass


def test_the_markers_map_comes_before_the_suites(tmp_path):
    (tmp_path / "tests/src").mkdir(parents=True)
    (tmp_path / "pytest.ini").write_text("[pytest]\napiserver_images = images.yaml\n")
    (tmp_path / "images.yaml").write_text("a: {cmd: ['false']}\nb: {cmd: ['true']}\n")
    (tmp_path / "tests/test_it.py").write_text("""
import pytest

@pytest.mark.apiserver(nodes=1, images={"a": {"cmd": ["ls", "/app"], "files": {"/app": "src"}}})
def test_both(apiserver):
    spec = {"restartPolicy": "Never", "containers": [{"name": name, "image": name} for name in "ab"]}
    apiserver.apply({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": spec})
    apiserver.wait_for("pods", "p", {"status": {"phase": "Succeeded"}}, timeout=30)

def test_without_nodes(apiserver):
    assert not apiserver.list("nodes")
""")
    done = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, capture_output=True, text=True)
    assert "2 passed" in done.stdout, done.stdout
