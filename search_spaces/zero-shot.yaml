# Plain zero-shot has nothing to search.
{}
