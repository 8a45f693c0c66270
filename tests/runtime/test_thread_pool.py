from fecli.runtime import limits, thread_pool


def test_map_with_shared_cores_preserves_order_and_divides_threads(monkeypatch):
    monkeypatch.setattr(limits, "get_cpu_count", lambda: 6)
    with thread_pool.limit_threads(None):
        assert thread_pool.map_with_shared_cores(lambda item: (item, thread_pool.get_thread_count()), "ab") == [
            ("a", 3),
            ("b", 3),
        ]
        assert thread_pool.map_with_shared_cores(lambda _: thread_pool.get_thread_count(), "a") == [6]
    with thread_pool.limit_threads(1):
        assert thread_pool.map_with_shared_cores(lambda _: thread_pool.get_thread_count(), "ab") == [1, 1]
