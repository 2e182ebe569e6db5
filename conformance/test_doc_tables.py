from conformance.doc_tables import current_pages


def test_the_docs_print_the_current_tables():
    for path, text in current_pages():
        assert path.read_text("utf-8") == text, "Run python -m conformance.doc_tables"
