"""Downloads from a mock hub, into a cache that huggingface_hub must also understand."""

import json
import os
import pty
import random
import ssl
import subprocess
import sys
import time
from pathlib import Path

import pytest
from mock_hub import MODEL, OLD_NAME, MockHub, blob_name

WEIGHTS = random.Random(1).randbytes(300_000)
HALF = len(WEIGHTS) // 2
SMALL = {
    "config.json": b'{"model_type": "llama"}',
    "generation_config.json": b'{"eos_token_id": 2}',
    "tokenizer.json": b'{"version": "1.0"}',
    "tokenizer_config.json": b"",
    "additional_chat_templates/tool_use.jinja": b"{{ tools }}",
}
NEEDED = SMALL | {"model.safetensors": WEIGHTS}
UNNEEDED = {"README.md": b"#", "onnx/config.json": b"{}", "consolidated.safetensors": b"x", "a b/c.bin": b"y"}


def program_for(mode):
    return "lanefold" if mode == "pull" else "hub_driver"


class User:
    """Runs programs with an empty home and no hub but the mock."""

    def __init__(self, bin_dir, home, hub):
        self.bin_dir = bin_dir
        self.home = home
        self.cache = home / ".cache/huggingface/hub"
        self.folder = self.cache / "models--owner--model"
        self.partial = self.folder / "blobs" / (blob_name("model.safetensors", WEIGHTS) + ".incomplete")
        self.environment = {"HOME": str(home), "HF_ENDPOINT": hub.url}
        home.mkdir()

    def start(self, *command, stderr=subprocess.PIPE, **variables):
        return subprocess.Popen(
            [self.bin_dir / command[0], *command[1:]],
            cwd=self.home,
            env=self.environment | variables,
            stdout=subprocess.PIPE,
            stderr=stderr,
            text=True,
        )

    def run(self, *command, status=0, **variables):
        process = self.start(*command, **variables)
        output, self.messages = process.communicate(timeout=120)
        assert process.returncode == status, self.messages
        return output

    def resolve(self, model=MODEL, mode="everything", **variables):
        return Path(self.run(program_for(mode), mode, model, **variables).rstrip("\n"))

    def refusal(self, model=MODEL, mode="everything", **variables):
        self.run(program_for(mode), mode, model, status=1, **variables)
        return self.messages.splitlines()[-1]

    def reference(self, code, **variables):
        return self.run(
            sys.executable, "-c", f"import huggingface_hub as hf, huggingface_hub.constants\n{code}", **variables
        ).strip()

    def start_and_pause_half_way(self, hub):
        hub.pause_after = HALF
        process = self.start("hub_driver", "everything", MODEL)
        while not (self.partial.exists() and self.partial.stat().st_size == HALF):
            assert process.poll() is None
            time.sleep(0.01)
        hub.pause_after = None
        return process


@pytest.fixture
def hub():
    hub = MockHub(NEEDED | UNNEEDED)
    yield hub
    hub.close()


@pytest.fixture
def user(bin_dir, tmp_path, hub):
    return User(bin_dir, tmp_path / "a home", hub)


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def sharded(shards):
    index = {"weight_map": {f"tensor.{place}": name for place, name in enumerate(shards)}}
    return SMALL | {"model.safetensors.index.json": json.dumps(index).encode()}


def test_fetches_only_what_loading_needs_and_then_leaves_the_network_alone(user, hub):
    folder = user.resolve()
    assert folder == user.folder / "snapshots" / hub.commit
    assert contents(folder) == NEEDED
    assert "model.safetensors: 100% of 292.97 KiB" in user.messages
    hub.requests.clear()
    assert user.resolve() == user.resolve(MODEL.upper()) == user.resolve(HF_HUB_OFFLINE="1") == folder
    assert (hub.requests, user.messages) == ([], "")


def test_a_tokenizer_comes_without_the_weights(user, hub):
    assert contents(user.resolve(mode="all_but_weights")) == SMALL
    user.resolve(mode="all_but_weights", HF_HUB_OFFLINE="1")
    assert "HF_HUB_OFFLINE" in user.refusal(HF_HUB_OFFLINE="True")
    assert contents(user.resolve()) == NEEDED


def test_fetches_the_shards_that_the_index_names(user, hub):
    shards = {"a.safetensors": b"first", "b.safetensors": b"second"}
    needed = sharded([*shards, *shards]) | shards
    hub.publish(needed | UNNEEDED)
    folder = user.resolve()
    assert contents(folder) == needed
    (folder / "b.safetensors").resolve().unlink()
    assert contents(user.resolve()) == needed


@pytest.mark.parametrize(
    ("files", "words"),
    [
        (sharded(["../outside.safetensors"]) | {"../outside.safetensors": b"x"}, "'../outside.safetensors', which is"),
        (sharded(["absent.safetensors"]), "absent.safetensors, which the hub lacks"),
        (NEEDED | {"additional_chat_templates/../../x.jinja": b"x"}, "not a plain name"),
        (SMALL | {"pytorch_model.bin": b"x"}, "has no model.safetensors"),
    ],
)
def test_refuses_a_model_that_cannot_load(user, hub, files, words):
    hub.publish(files)
    assert words in user.refusal()
    assert hub.store_offsets() == []
    assert not (user.folder / "refs").exists()


def test_an_old_name_without_an_owner_follows_the_hubs_redirect(user):
    assert contents(user.resolve(OLD_NAME)) == NEEDED


def test_a_folder_wins_over_an_id_and_a_mistyped_path_is_not_sent_to_the_hub(user, hub):
    (user.home / MODEL).mkdir(parents=True)
    assert user.resolve() == Path(MODEL)
    for path in ["./typo", "/no/such/folder", "models/of/mine", "my model", "~/model", ""]:
        assert f"there is no folder '{path}'" in user.refusal(path)
    assert "there is no file 'models/typo.gguf'" in user.refusal("models/typo.gguf")
    assert hub.requests == []


@pytest.mark.parametrize(
    ("api_status", "file_status", "token", "words"),
    [
        (401, 200, "", "neither a folder here nor a model"),
        (404, 200, "good", "check the spelling"),
        (401, 200, "expired", "refused the token in HF_TOKEN"),
        (200, 401, "", "accept its terms"),
        (200, 403, "good", "accept its terms"),
        (503, 200, "", "try again later"),
    ],
)
def test_explains_the_hubs_refusals(user, hub, api_status, file_status, token, words):
    hub.api_status, hub.file_status = api_status, file_status
    assert words in user.refusal(HF_TOKEN=token)


def test_the_token_goes_to_the_hub_alone(user, hub):
    hub.pages_elsewhere = True
    user.cache.mkdir(parents=True)
    (user.cache.parent / "token").write_bytes(b"\xef\xbb\xbffrom_file\r\n")
    user.resolve(OLD_NAME)
    sent = {(request.origin, request.authorization) for request in hub.requests}
    assert sent == {(hub.url, "Bearer from_file"), (hub.store_url, None)}
    hub.requests.clear()
    user.resolve(mode="pull", HF_TOKEN="from_variable")
    assert hub.requests[0].authorization == "Bearer from_variable"
    assert "line break" in user.refusal(mode="pull", HF_TOKEN="a\r\nX-Other: b")


@pytest.mark.parametrize(
    ("variables", "cache"),
    [
        ({"XDG_CACHE_HOME": "~/x"}, "x/huggingface/hub"),
        ({"XDG_CACHE_HOME": "~/x", "HF_HOME": "~/y"}, "y/hub"),
        ({"HF_HOME": "~/y", "HF_HUB_CACHE": "~/z"}, "z"),
    ],
)
def test_finds_the_cache_where_huggingface_hub_does(user, variables, cache):
    assert user.reference("print(hf.constants.HF_HUB_CACHE)", **variables) == str(user.home / cache)
    assert user.resolve(**variables).parents[2] == user.home / cache


def test_a_cache_that_cannot_be_written_is_named(user):
    (user.home / "file").touch()
    assert "file" in user.refusal(HF_HOME="file") and "set HF_HUB_CACHE" in user.messages


def test_a_killed_download_resumes_and_never_looks_whole(user, hub):
    process = user.start_and_pause_half_way(hub)
    process.kill()
    process.communicate()
    assert contents(user.folder / "snapshots" / hub.commit) == SMALL
    assert not (user.folder / "refs").exists()
    assert "needs a download" in user.refusal(HF_HUB_OFFLINE="1")
    assert contents(user.resolve()) == NEEDED
    assert hub.store_offsets() == [0, HALF]


def test_two_downloads_at_once_fetch_the_weights_once(user, hub):
    first = user.start_and_pause_half_way(hub)
    second = user.start("hub_driver", "everything", MODEL)
    assert any("waiting for another process" in line for line in second.stderr)
    hub.unpause.set()
    for process in (first, second):
        assert contents(Path(process.communicate()[0].rstrip("\n"))) == NEEDED
        assert process.returncode == 0
    assert hub.store_offsets() == [0]


def test_a_broken_connection_is_taken_up_again_but_not_for_ever(user, hub):
    hub.cut_after = 0
    assert "run the command again to resume" in user.refusal()
    hub.requests.clear()
    hub.cut_after = 100_000
    assert contents(user.resolve()) == NEEDED
    assert hub.store_offsets() == [0, 100_000, 200_000]


@pytest.mark.parametrize(
    ("kept", "ignores_ranges", "offsets"),
    [(WEIGHTS[:HALF], True, [HALF]), (bytes(HALF), False, [HALF, 0]), (WEIGHTS, False, []), (WEIGHTS * 2, False, [0])],
    ids=["server without ranges", "damaged", "all there", "too long"],
)
def test_whatever_an_earlier_run_left_the_file_comes_out_right(user, hub, kept, ignores_ranges, offsets):
    user.partial.parent.mkdir(parents=True)
    user.partial.write_bytes(kept)
    hub.ignores_ranges = ignores_ranges
    assert contents(user.resolve()) == NEEDED
    assert hub.store_offsets() == offsets


@pytest.mark.parametrize(
    ("sent", "words"), [(WEIGHTS[::-1], "wrong hash"), (WEIGHTS + b"x", "more of")], ids=["other bytes", "too long"]
)
def test_wrong_contents_are_never_kept(user, hub, sent, words):
    hub.substitute = sent
    assert words in user.refusal()
    assert not user.partial.with_suffix("").exists()


def test_pull_mends_a_cut_file_and_updates_only_when_it_can_finish(user, hub):
    old = user.resolve()
    os.truncate(old / "model.safetensors", HALF)
    assert contents(user.resolve(mode="pull")) == NEEDED
    hub.publish(SMALL | {"model.safetensors": b"new"})
    hub.substitute = b"bad"
    user.refusal(mode="pull")
    assert user.resolve() == old
    hub.substitute = None
    assert user.resolve(mode="pull") == user.resolve() == user.folder / "snapshots" / hub.commit


def test_pull_list_and_rm(user, hub):
    def listed():
        return json.loads(user.run("lanefold", "list", "--json"))["models"]

    assert listed() == []
    model = {
        "id": MODEL,
        "revision": hub.commit,
        "path": str(user.folder / "snapshots" / hub.commit),
        "size_bytes": sum(map(len, NEEDED.values())) + len(hub.commit),
        "complete": True,
        "gguf_files": [],
    }
    assert json.loads(user.run("lanefold", "pull", MODEL, "--json")) == model
    (user.cache / "datasets--owner--model").mkdir()
    assert listed() == [model]
    row = user.run("lanefold", "list").splitlines()[1]
    assert row.split() == [MODEL, "293.03", "KiB", "-", "-", "hub", "incomplete"]
    assert json.loads(user.run("lanefold", "rm", MODEL, "--json")) == model
    assert listed() == []
    assert "is not in the cache" in user.run("lanefold", "rm", MODEL, status=1) + user.messages
    assert "is not a hub id" in user.run("lanefold", "rm", "../..", status=1) + user.messages
    assert (user.cache / "datasets--owner--model").exists()


def test_a_download_in_progress_is_listed_as_incomplete_and_cannot_be_removed(user, hub):
    process = user.start_and_pause_half_way(hub)
    [model] = json.loads(user.run("lanefold", "list", "--json"))["models"]
    assert (model["revision"], model["path"], model["complete"]) == (None, None, False)
    user.run("lanefold", "rm", MODEL, status=1)
    assert "another process is downloading" in user.messages
    hub.unpause.set()
    process.communicate()
    assert process.returncode == 0


def test_draws_a_bar_on_a_terminal(user):
    screen, terminal = pty.openpty()
    user.start("hub_driver", "everything", MODEL, stderr=terminal).communicate()
    assert b"\r[################] 100% of 292.97 KiB" in os.read(screen, 1 << 16)
    os.close(terminal)
    os.close(screen)


def test_uses_a_proxy(user, hub):
    user.resolve(mode="all_but_weights", http_proxy=hub.store_url)
    assert {request.origin for request in hub.requests} == {hub.store_url}


def test_checks_the_certificate_against_ssl_cert_file(user, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=mock -addext subjectAltName=IP:127.0.0.1,DNS:localhost"
    subprocess.run(["openssl", *request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    hub = MockHub(NEEDED, tls)
    assert "certificate" in user.refusal(HF_ENDPOINT=hub.url)
    assert contents(user.resolve(HF_ENDPOINT=hub.url, SSL_CERT_FILE=str(certificate))) == NEEDED
    hub.close()


def test_huggingface_hub_reads_our_cache(user):
    folder = user.resolve()
    code = f"""
print(hf.hf_hub_download("{MODEL}", "model.safetensors"))
scan = hf.scan_cache_dir()
print(scan.warnings, [(model.repo_id, model.nb_files, list(model.refs)) for model in scan.repos])
"""
    assert user.reference(code, HF_HUB_OFFLINE="1").splitlines() == [
        str(folder / "model.safetensors"),
        f"[] [('{MODEL}', {len(NEEDED)}, ['main'])]",
    ]


def test_we_read_the_cache_of_huggingface_hub(user, hub):
    hub.publish(NEEDED)
    folder = user.reference(f'print(hf.snapshot_download("{MODEL}"))')
    hub.requests.clear()
    assert user.resolve() == Path(folder)
    assert (hub.requests, user.messages) == ([], "")


def test_a_snapshot_that_another_tool_left_partial_is_completed_or_warned_of(user, hub):
    user.reference(f'for name in ["config.json", "model.safetensors"]: hf.hf_hub_download("{MODEL}", name)')
    user.resolve(HF_HUB_OFFLINE="1")
    assert "warning: going on without generation_config.json" in user.messages
    hub.publish(SMALL | {"model.safetensors": b"newer"})
    hub.requests.clear()
    assert contents(user.resolve()) == NEEDED
    assert hub.store_offsets() == []


GGUFS = {
    "m-Q4_K_M.gguf": b"four",
    "m-UD-IQ4_XS.gguf": b"one kind",
    "m-IQ4_XS.gguf": b"another",
    "mmproj-m-Q4_K_M.gguf": b"vision",
    "Q8_0/m-Q8_0-00001-of-00002.gguf": b"first",
    "Q8_0/m-Q8_0-00002-of-00002.gguf": b"second",
}


def test_a_tag_fetches_one_gguf_and_then_leaves_the_network_alone(user, hub):
    hub.publish(GGUFS)
    path = user.resolve(f"{MODEL}:q4_k_m")
    assert contents(path.parent) == {path.name: b"four"}
    hub.publish(GGUFS | {"README.md": b"newer"})
    split = user.resolve(f"{MODEL}:Q8_0")
    assert sorted(contents(split.parent).values()) == [b"first", b"second"]
    hub.requests.clear()
    assert (user.resolve(f"{MODEL}:Q4_K_M"), user.resolve(f"{MODEL}:Q8_0"), hub.requests) == (path, split, [])
    (listed,) = json.loads(user.run("lanefold", "list", "--json"))["models"]
    assert (listed["complete"], listed["gguf_files"]) == (True, [str(path), str(split)])

    (split.parent / "m-Q8_0-00002-of-00002.gguf").unlink()
    assert "HF_HUB_OFFLINE" in user.refusal(f"{MODEL}:Q8_0", HF_HUB_OFFLINE="1")
    hub.publish({"m-Q4_K_M.gguf": b"mended"})
    assert user.resolve(f"{MODEL}:Q4_K_M", "pull").read_bytes() == b"mended"
    assert user.resolve(f"{MODEL}:Q4_K_M").read_bytes() == b"mended"


def test_a_tag_must_pick_exactly_one_gguf(user, hub):
    assert "has no GGUF file; leave out ':Q4_0'" in user.refusal(f"{MODEL}:Q4_0")
    hub.publish(GGUFS)
    assert "m-Q4_K_M.gguf" in user.refusal(f"{MODEL}:Q4_K")
    assert f"{MODEL}:Q4_K_M" in user.refusal(MODEL)
    assert "more than one" in user.refusal(f"{MODEL}:IQ4_XS")
    assert "ends in a colon" in user.refusal(f"{MODEL}:")
    assert user.resolve(f"{MODEL}:m-IQ4_XS.gguf").read_bytes() == b"another"
    user.run("lanefold", "rm", f"{MODEL}:IQ4_XS", status=1)
    assert user.folder.exists()
