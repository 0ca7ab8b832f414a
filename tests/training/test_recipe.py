from t2sfast import Generator
from t2sfast.training import recipe


def test_recipe_trains_a_loadable_model_on_synthetic_data(tmp_path):
    step_options = [f"--{stage.name}-steps=1" for stage in recipe.STAGES]
    recipe.main([str(tmp_path), "--batch=2", "--workers=0", "--device=cpu", *step_options])
    assert Generator.from_pretrained(tmp_path / "distil").generate("rises", 20).shape == (20,)
