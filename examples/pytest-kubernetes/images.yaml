"example.test/report:*": {entrypoint: [python, -c, "print(6 * 7)"]}
