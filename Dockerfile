FROM python:3.11-slim AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/apiserver \
 && /opt/apiserver/bin/pip install --no-cache-dir --constraint requirements.lock .

FROM python:3.11-slim
COPY --from=build /opt/apiserver /opt/apiserver
ENV PATH=/opt/apiserver/bin:$PATH
# A volume that is mounted here takes this owner.
RUN install -d -o 1000 -g 1000 /kube
USER 1000:1000
EXPOSE 6443
ENTRYPOINT ["apiserver"]
CMD ["serve", "--host=0.0.0.0", "--cert-dir=/kube/certs", "--kubeconfig=/kube/config"]
