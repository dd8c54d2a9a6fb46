image:
  repository: example.test/shop
  tag: "1.0"
replicas: 2
greeting: Hello
schema: 1
redis:
  image: redis:7
