apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - statefulset.yaml

configMapGenerator:
  - name: router
    files: [router.hcl]
    # With a fixed name, an edit reloads the router rather than restarting the pods.
    options:
      disableNameSuffixHash: true

images:
  - name: wasmrouter
    newName: your-team/wasmrouter
  - name: app
    newName: your-team/app
