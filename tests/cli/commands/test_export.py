import pytest

from t2sfast import generator as generator_module


@pytest.mark.parametrize(
    ("options", "message"),
    [("--process ddpm", "--process requires --t2s"), ("--revision v1", "--revision requires a Hugging Face id")],
)
def test_inapplicable_option_is_rejected(cli, options, message):
    status, _, stderr = cli(f"export -o deployed {options}")
    assert status == 1 and message in stderr


def test_official_ddpm_checkpoint_is_rejected(cli, shared, tmp_path):
    paths = " ".join(str(shared / "t2s-reference" / name) for name in ("dit_random.pth", "lavae_exchangerate.pth"))
    status, _, stderr = cli(f"export -o deployed --t2s {paths} --process ddpm")
    assert status == 1 and "official DDPM checkpoint" in stderr and not (tmp_path / "deployed").exists()


@pytest.mark.parametrize("command", ["export -o deployed", "generate flat --length 8"])
def test_revision_reaches_the_resolver(cli, monkeypatch, command):
    def resolve_model_directory(source, revision):
        raise ValueError(f"resolved {source} at {revision}")

    monkeypatch.setattr(generator_module, "resolve_model_directory", resolve_model_directory)
    assert "resolved acme/gen at v1" in cli(f"{command} --model acme/gen --revision v1").stderr
