"""What CI runs under the sanitizers. The plain build runs everything."""

from tests.support.build import ROOT

# AddressSanitizer gets every black-box file whole but these. They test scripts, where no sanitizer
# looks. Of them it gets only the tests that are named, which reach the C around the scripts.
SAMPLES = {
    "test_documents.py": [
        "test_a_pdf_with_no_extension_comes_whole_in_pages",
        "test_a_file_that_cannot_be_read_gets_one_line_on_why",
        "test_a_file_reads_as_its_text",
        "test_a_scan_is_shown_four_pages_at_a_time",
        "test_attachments_are_typed_turned_and_made_small",
        "test_with_no_box_an_image_goes_only_if_providers_take_it_as_it_is",
        "test_with_no_vision_nothing_is_sent_and_read_gives_the_text",
        "test_a_model_that_refuses_images_goes_on_without_them",
    ],
    "test_langbot_kit.py": [
        "test_a_file_tool_gives_the_same_page",
        "test_what_is_not_text_is_named",
    ],
    "test_make.py": [],
    "test_plots.py": [
        "test_a_cells_plots_become_files_that_replace_nothing",
        "test_a_script_names_the_plots_that_it_only_showed",
    ],
}
_WHOLE = f"not ({' or '.join(SAMPLES)})"
_NAMED = [name for names in SAMPLES.values() for name in names]
ASAN_BLACK_BOX = ["-k", " or ".join([_WHOLE, *_NAMED])]

# This one tries pip and matplotlib in a box.
_SOFTWARE = "engine_software_test"
ASAN_UNITS = ["--exclude-regex", f"^{_SOFTWARE}$"]

# ThreadSanitizer gets only what has threads.
_THREADED = "serve* cluster* actions chat_lifecycle episodes langsmith mcp_door network run"
TSAN_BLACK_BOX = [
    *(
        str(path.relative_to(ROOT))
        for name in _THREADED.split()
        for path in sorted(ROOT.glob(f"tests/e2e/test_{name}.py"))
    ),
    *("-k", "not output_of_any_kind"),  # One thread's loop over 32 MB, which is slow there.
]
_ONE_THREAD = "agent_.* manifest markup model_response reasoning schedule_timing tree value zone"
TSAN_UNITS = [
    "--exclude-regex",
    f"^(({'|'.join(_ONE_THREAD.split())})_test|fuzz_inputs|{_SOFTWARE})$",
]

# Of the bot's suite, each gets the tests on our fakes, which are cheap, but not those that check a
# fake against other programs. Matrix's own code meets them in its unit tests and fuzz inputs, and
# in two conversations with Synapse.
_ON_SYNAPSE = "test_a_code_makes_the_first_admin or test_daily_life.py"
_BOT = f"not (matrix or _fake.py or _peers.py) or {_ON_SYNAPSE}"
ASAN_BOT = ["-k", _BOT]
_BOT_ONE_THREAD = "test_init.py or test_check_ or test_schedule_rules.py"
TSAN_BOT = ["-k", f"({_BOT}) and not ({_BOT_ONE_THREAD})"]
