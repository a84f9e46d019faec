__import__("_isolet_science").prepare()
