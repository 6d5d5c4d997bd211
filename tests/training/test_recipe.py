import pytest

from senone.errors import SenoneError
from senone.training.recipe import load_recipe, shipped_recipes

MONO = '[[stages]]\nname = "mono"\nstart = "flat"\npasses = ["baum-welch*2", "viterbi"]\n'
NEXT = '[[stages]]\nname = "next"\n'


@pytest.mark.parametrize("name", shipped_recipes())
def test_a_shipped_recipe_saved_by_a_windows_editor_is_the_same_recipe(name, tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text(shipped_recipes()[name], "utf-8-sig", newline="\r\n")
    assert load_recipe(path) == load_recipe(name)


def test_shared_settings_yield_to_a_stages_own_and_sizes_scale(tmp_path):
    second = NEXT + 'start = "tree"\npasses = []\nbeam = 5\nsize = 4\n'
    (tmp_path / "r.toml").write_text("[every_stage]\nbeam = 50\n" + MONO + second)
    first, last = load_recipe(tmp_path / "r.toml").sized(None, 1000).stages
    assert first.passes == ("baum-welch", "baum-welch", "viterbi")
    assert (first.beam, last.beam, first.gaussians, last.gaussians) == (50, 5, 250, 1000)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", r"\[\[stages\]\]"),
        ("stages = [1]", r"\[\[stages\]\]"),
        (MONO + "beam =", "line 5|end of document"),
        (MONO + "baem = 3", "Did you mean `beam`"),
        (MONO + 'beam = "wide"', "`beam` must be a finite number"),
        (MONO + "variance_floor = 0", "`variance_floor` must be from"),
        (MONO + 'questions = ["a", "b"]', "lists of phones"),
        (MONO.replace("viterbi", "vitterbi"), "Did you mean `viterbi`"),
        (MONO.replace("baum-welch*2", "fixed"), "first pass must align"),
        (MONO.replace("flat", "tree"), "first stage"),
        (MONO + MONO.replace("flat", "tree"), "same name"),
        (MONO + NEXT + 'start = "previous"\npasses = []\nlda = 9', "need new trees"),
        (MONO + NEXT + 'start = "tree"\npasses = ["mllt", "fmllr"]', "stage of its own"),
        (
            MONO + NEXT + 'start = "tree"\npasses = []\nsteps = [{name = "x"}]',
            "Unknown feature step",
        ),
        ("[units]\nsil = {matrix = [[1, 0], [1, 0]]}\n" + MONO, "no path"),
        ("[units]\nsil = {matrix = 'ergodic'}\n" + MONO, "not a topology"),
        ("[units]\nsil = 3\n" + MONO, "expected a table"),
    ],
)
def test_a_faulty_recipe_names_the_file_and_the_cause(tmp_path, text, cause):
    (tmp_path / "r.toml").write_text(text)
    with pytest.raises(SenoneError, match=f"r.toml: .*({cause})"):
        load_recipe(tmp_path / "r.toml")
