"""The page in headless Chromium, in frames as wide as a phone and a desktop."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --dump-dom"
)
MEASURE = """
const measure = ({contentDocument: page, contentWindow: view}) => ({
  overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  charts: [...page.images].map(image => image.naturalWidth > 0 && image.width > 250),
  requests: view.performance.getEntriesByType("resource").length,
  scripts: page.scripts.length,
  heading: page.querySelector("h1").innerText,
  isStyled: view.getComputedStyle(page.querySelector(".cards")).display == "grid",
});
onload = () => {
  const found = [...document.querySelectorAll("iframe")].map(measure);
  document.body.innerHTML = "<output></output>";
  document.querySelector("output").textContent = JSON.stringify(found);
};
"""


def test_the_page_fits_and_loads_nothing(report, awkward, tmp_path):
    browser = shutil.which("chromium") or shutil.which("google-chrome")
    if browser is None:
        pytest.skip("needs chromium or google-chrome on the PATH")
    page = report(awkward, "--model cart --target", awkward.columns[-1])
    source = html.escape(page.path.read_text(encoding="utf-8"))
    frames = "".join(f'<iframe width={width} srcdoc="{source}"></iframe>' for width in (360, 1280))
    harness = tmp_path / "harness.html"
    harness.write_text(f"<meta charset=utf-8>{frames}<script>{MEASURE}</script>", encoding="utf-8")
    command = [browser, *FLAGS.split(), f"--user-data-dir={tmp_path / 'profile'}", harness.as_uri()]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        command.insert(1, "--no-sandbox")  # as root, it does not start otherwise
    shown = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=180, check=True)
    found = json.loads(html.unescape(re.search("<output>(.*?)</output>", shown.stdout)[1]))
    expected = {
        "overflow": 0,
        "charts": [True] * len(page.charts),
        "requests": 0,
        "scripts": 0,
        "heading": "Predicting </title>结果",
        "isStyled": True,
    }
    assert found == [expected, expected] and len(page.charts) >= 5
