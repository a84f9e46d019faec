__import__("_isolet_analysis").prepare()
