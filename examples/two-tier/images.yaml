# In place of `docker build` and `kind load`: what each image of the chart runs.
"example.test/shop:1.*":
  entrypoint: [python, -m, shop]
  cmd: [serve]
  workingDir: /app
  user: 1000
  files: {/app: ./src}
"redis:7*":
  # The official image is built with protected mode off. With it on, redis refuses every other pod.
  entrypoint: [redis-server, --protected-mode, "no"]
  workingDir: /data
