"""``report.html`` in a real browser."""

import os
import shutil

import pytest

from sb3_reinforce.experiments import compare

LABEL = "reinforce:env_kwargs={'trouble':'<img src=x onerror=alert(1)>$\\\\frac{$ & [bold]'}"


@pytest.fixture
def browser():
    webdriver = pytest.importorskip("selenium.webdriver")
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("needs chromium and chromedriver on the PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    for flag in [
        "headless",
        "disable-gpu",
        "disable-quic",
        "no-first-run",
        "disable-background-networking",
        "disable-component-update",
        "disable-sync",
    ]:
        options.add_argument(f"--{flag}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as running:
        yield running


def test_the_page_is_whole_and_fits_a_desktop_and_a_phone(browser, tmp_path):
    compare(
        ["Fragile-v0", "Walk-v0"],
        [LABEL, "reinforce"],
        200,
        tmp_path / "out",
        seeds=3,
        target=[20, 5],
        n_evaluations=2,
        gym_packages=["toy_envs", "command_envs"],
        env_kwargs={"max_episode_steps": 20},
    )
    alone = shutil.copy(tmp_path / "out/report.html", tmp_path)
    for width, is_landscape in [(1280, True), (360, False)]:
        browser.execute_cdp_cmd(
            "Emulation.setDeviceMetricsOverride", {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        )
        browser.get(f"file://{alone}")
        assert browser.execute_script("return document.documentElement.scrollWidth") <= width
        profile, *curves = browser.find_elements("tag name", "img")
        assert (profile.get_property("naturalWidth") > 0, len(curves)) == (True, 2)
        for picture in curves:
            assert (picture.get_property("naturalWidth") > picture.get_property("naturalHeight") > 0) == is_landscape
    assert [cell.text for cell in browser.find_elements("css selector", "tbody th")] == [LABEL, "reinforce"] * 3
    browser.find_element("tag name", "summary").click()
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0
    for text in ["stable-baselines3 2.", "policy: MlpPolicy", "All 2 envs", "sb3-reinforce compare --env Fragile-v0 Walk-v0"]:
        assert text in browser.find_element("tag name", "body").text
