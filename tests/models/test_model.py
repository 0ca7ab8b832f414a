import numpy as np

from t2sfast import Generator


def test_single_caption_matches_batch_row_regardless_of_previous_calls():
    generator = Generator.from_pretrained(device="cpu", precision="fp32")
    known = np.append(np.arange(9.0), [np.nan] * 21)
    for caption, options in [
        ("rises very slowly", {}),
        ("falls very sharply", {}),
        ("rises to 50", {}),
        ("falls to 7", {}),
        ("a noisy wave", {"known": known}),
        ("a noisy wave", {"known": 100 * known}),
        ("a noisy wave", {"samples": 2}),
        ("a noisy wave", {"steps": 2}),
        ("flat", {}),
    ]:
        batch_options = options | ({"known": [options["known"]] * 2} if "known" in options else {})
        expected = generator.generate([caption, "flat at 5"], 30, seed=0, **batch_options)[0]
        actual = generator.generate(caption, 30, seed=0, **options)
        np.testing.assert_allclose(actual, expected, atol=1e-4 * np.ptp(expected))
