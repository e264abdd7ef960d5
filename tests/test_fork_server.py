"""A forked run must end as a new interpreter does."""


def test_a_run_ends_with_a_process_pool_still_open(project):
    project.write(
        test_it="""
        import multiprocessing
        from concurrent.futures import ProcessPoolExecutor

        pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))

        def test_it():
            assert pool.submit(abs, -1).result() == 1
        """
    )
    assert project.pytest().ret == 0
