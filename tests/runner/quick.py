"""The black-box tests of `tools/dev test quick`: some for each command and each door.

An entry is a file of tests/e2e, or one test in it. One with a folder is elsewhere in tests/.
Together they should take under half a minute.
"""

COMMANDS = {
    "backup": ["test_backup.py"],
    "bot": [  # On our fakes, which need none of that suite's packages.
        "peers/bot/test_access.py::test_a_code_makes_the_first_admin[telegram]",
        "peers/bot/test_commands.py::test_only_the_asker_or_an_admin_stops_a_turn[onebot]",
    ],
    "box": ["test_box_command.py"],
    "chat": [
        "test_chat.py::test_a_file_goes_in_and_its_result_comes_back",
        "test_chat.py::test_a_box_reaches_nothing_outside_itself",
        "test_chat_commands.py",
        "test_chat_terminal.py",
        "test_model_server.py::test_a_tool_round_trip_on_one_connection",
        "test_states.py",
    ],
    "doctor": ["test_doctor.py::test_it_tries_a_box_and_says_which_limits_are_soft"],
    "env": ["test_env_command.py::test_play_takes_a_command_a_line"],
    "forget": ["test_forget.py::test_a_chat_is_forgotten_after_a_yes_and_no_other_is"],
    "image": ["test_images.py::test_a_box_on_an_image_is_root_over_a_layer_of_its_own"],
    "install": ["test_package.py::test_an_installed_plugin_loads_with_its_own_libraries"],
    "log": ["test_log.py::test_a_terminals_chats_are_listed_and_filtered"],
    "mcp": [
        "test_charsets.py",
        "test_shell.py::test_directory_variables_functions_and_jobs_last",
        "test_python.py::test_state_streams_magics_and_the_last_value",
        "test_browser.py::test_a_page_comes_as_text_tree_and_screenshot",
    ],
    "migrate": ["test_help.py"],  # The rest needs LangBot.
    "new": ["test_sdk.py::test_a_new_plugin_builds_passes_its_scenario_and_packs"],
    "pack": ["test_package.py::test_the_index_states_what_the_package_needs"],
    "restore": ["test_backup.py"],
    "run": ["test_run.py::test_the_plugin_dials_directly_and_registers_with_its_token"],
    "serve": [
        "test_serve.py",
        "test_cluster_doors.py::test_mcp_calls_follow_their_box",
        "test_network.py::test_a_denial_says_what_was_blocked_and_which_setting_allows_it",
    ],
    "test": ["test_harness.py"],
    "usage": ["test_usage.py::test_turns_of_an_earlier_format_count_on_their_day"],
    "verify": ["test_package.py::test_verify_describes_a_good_package"],
}

DOORS = {
    "chat": ["test_chat.py::test_the_boxes_of_a_running_service_are_used_and_can_be_named"],
    "langbot": ["test_serve_sessions.py"],
    "langsmith": ["test_langsmith.py"],
    "mcp": ["test_mcp_door.py::test_a_box_that_a_header_names_is_the_same_at_every_replica"],
    "openenv": [
        "test_episodes.py::test_the_reward_is_the_signed_change_from_the_score_at_reset",
        "test_episodes.py::test_tools_work_on_both_websockets",
    ],
}

TESTS = sorted(
    {
        f"tests/{test}" if "/" in test else f"tests/e2e/{test}"
        for tests in [*COMMANDS.values(), *DOORS.values()]
        for test in tests
    }
)
