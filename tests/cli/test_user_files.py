"""Each file that a flag names is read as people save it, or is refused with the cause."""

import codecs

import pytest

from apiserver.audit.policy import read_policy
from apiserver.auth.oidc.configuration import read_configuration
from apiserver.auth.token_file import read_token_file
from apiserver.cli import main
from apiserver.config import StartupError
from apiserver.files import check_pem, read_pem
from apiserver.manifests.documents import read_paths
from apiserver.testing import ApiError, ApiServer

POLICY = "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules:\n  - level: Metadata\n"
AUTHENTICATION = (
    "apiVersion: apiserver.config.k8s.io/v1\nkind: AuthenticationConfiguration\nanonymous: {enabled: true}\n"
)
PEM = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        path = tmp_path / "given"
        path.write_bytes(text.encode(encoding))
        return path

    return save


@pytest.fixture
def refusal(capsys):
    def of(flags, path):
        assert main(["serve", "--port=0", *flags.replace("FILE", str(path)).split()]) == 1
        return capsys.readouterr().err

    return of


@pytest.mark.parametrize(
    "flags",
    [
        "--load FILE",
        "--nodes FILE",
        "--nodes 1 --scripts FILE",
        "--nodes 1 --images FILE",
        "--audit-policy-file FILE --audit-log-path -",
        "--authentication-config FILE",
        "--authorization-config FILE",
        "--authorization-mode Webhook --authorization-webhook-config-file FILE",
        "--kubeconfig FILE",
    ],
)
@pytest.mark.parametrize(
    ("text", "encoding", "cause"),
    [
        ("a:\n\tb: c\n", "utf-8", "line 2 is indented with a tab"),
        ("a: b\nc: é\n", "cp1252", "line 2 is not valid UTF-8"),
    ],
    ids=["tab", "cp1252"],
)
def test_a_mistake_that_an_editor_hides_is_named(flags, text, encoding, cause, saved, refusal):
    path = saved(text, encoding)
    message = refusal(flags, path)
    assert cause in message
    assert str(path) in message


@pytest.mark.parametrize(
    "flags",
    [
        "--client-ca-file FILE",
        "--tls-cert-file FILE --tls-private-key-file FILE",
        "--service-account-key-file FILE",
        "--service-account-signing-key-file FILE",
        "--proxy-client-cert-file FILE --proxy-client-key-file FILE",
        "--real-nodes --kubelet-certificate-authority FILE",
        "--etcd https://127.0.0.1:0 --etcd-cafile FILE",
    ],
)
def test_a_pem_file_from_powershell_is_refused_for_its_encoding(flags, saved, refusal):
    path = saved(PEM, "utf-16")
    assert f"{path} is in UTF-16" in refusal(flags, path)


def test_a_pem_file_with_cr_line_ends_is_read_or_refused_for_them(saved):
    path = saved(PEM.replace("\n", "\r"))
    assert read_pem(path) == PEM.encode()
    with pytest.raises(StartupError, match="end with CR alone"):
        check_pem(path)


def test_a_pem_file_loses_its_byte_order_mark(saved):
    path = saved(PEM, "utf-8-sig")
    assert path.read_bytes().startswith(codecs.BOM_UTF8)
    assert read_pem(path) == PEM.encode()


def test_a_bad_node_is_refused_with_its_file(saved, refusal):
    path = saved("- lables: {zone: east}\n")
    assert f"{path}: nodes must be" in refusal("--nodes FILE", path)


def test_a_configuration_may_not_give_a_key_twice(saved):
    with pytest.raises(StartupError, match="'anonymous' is given twice"):
        read_configuration(saved(AUTHENTICATION + "anonymous: {enabled: false}\n"), [])


def test_a_second_configuration_in_the_file_is_not_dropped_silently(saved, caplog):
    path = saved(f"{AUTHENTICATION}---\n{AUTHENTICATION.replace('true', 'false')}")
    assert read_configuration(path, []).anonymous.enabled
    assert "only the first is read" in caplog.text


def test_rules_that_an_audit_policy_replaces_are_not_dropped_silently(saved, caplog):
    policy = read_policy(saved(POLICY + "rules:\n  - level: Request\n"))
    assert [rule.level for rule in policy.rules] == ["Request"]
    assert "the key 'rules' twice" in caplog.text


@pytest.mark.parametrize(
    ("text", "names", "warning"),
    [
        ("s3cret, ada, 1\n", [" ada"], "line 1: a value begins or ends with a space"),
        ('s3cret,ada,1,"staff, ops"\n', ["ada"], "line 1: a value begins or ends with a space"),
        ("s3cret,ada,1,staff,ops\n", ["ada"], "line 1: only the fourth column holds groups"),
        ("s3cret,ada,1\r\rs3cret,bob,2\r", ["bob"], "line 3: an earlier line has the same token"),
        ("", [], "holds no token"),
    ],
)
def test_tokens_are_read_as_upstream_reads_them_and_a_likely_slip_is_named(text, names, warning, saved, caplog):
    assert [user.name for user in read_token_file(saved(text)).values()] == names
    assert warning in caplog.text
    assert "s3cret" not in caplog.text


def test_tokens_with_semicolons_are_refused_for_the_separator(saved):
    with pytest.raises(StartupError, match=r"line 1: .* with commas between"):
        read_token_file(saved("s3cret;ada;1\n"))


def test_an_empty_manifest_gives_a_warning_unless_it_is_in_a_folder(tmp_path, caplog):
    (tmp_path / "off.yaml").write_text("# switched off\n")
    assert read_paths([tmp_path]) == []
    assert not caplog.text
    assert read_paths([tmp_path / "off.yaml"]) == []
    assert "off.yaml holds no object" in caplog.text


def test_a_name_from_a_manifest_cannot_drive_the_terminal(saved):
    path = saved('{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "\\u001b[32mmenu"}}')
    with pytest.raises(StartupError, match="32mmenu") as raised, ApiServer(load=[path]):
        pass
    assert "\x1b" not in str(raised.value)


def test_a_path_that_is_passed_as_a_string_is_refused_with_the_remedy(apiserver, saved):
    with pytest.raises(ApiError, match=r"pass Path\("):
        apiserver.apply(str(saved("{}")))


@pytest.mark.parametrize(("service", "url"), [("guard", "https://127.0.0.1:1"), ("shop/guard", "127.0.0.1:1")])
def test_a_malformed_service_mapping_is_refused_wherever_it_is_given(apiserver, service, url):
    with pytest.raises(ValueError, match="NAMESPACE/NAME=https"):
        apiserver.map_service(service, url)
    with pytest.raises(StartupError, match="NAMESPACE/NAME=https"), ApiServer(services={service: url}):
        pass
