# In place of `docker build` and `kind load`. It says what the image's Dockerfile would.
"example.test/banner-operator:1.*":
  entrypoint: [python, -m, kopf, run, --standalone, banners.py]
  workingDir: /app
  user: 65532
  env: {USER: operator}  # kopf asks for its user's name, and /etc/passwd is the machine's.
  files: {/app: ./src}
