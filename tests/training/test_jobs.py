from edged.training.jobs import Job, run_jobs


def test_results_keep_their_order_and_progress_rises_to_one():
    fractions = []
    jobs = [Job(pow, (base, 2)) for base in range(4)]
    assert run_jobs(jobs, "squares", "job", fractions.append) == [0, 1, 4, 9]
    assert fractions == [0.25, 0.5, 0.75, 1]


def test_a_result_is_cached_until_its_file_changes(tmp_path):
    path, calls = tmp_path / "input", []
    job = Job(lambda: calls.append(1) or path.read_text(), (), key="key", files=[path])
    path.write_text("first")
    assert run_jobs([job], "read", "file") == run_jobs([job], "read", "file") == ["first"]
    path.write_text("second")
    assert run_jobs([job], "read", "file") == ["second"] and len(calls) == 2
