# LRM pretraining as in the authors' config, with 313,035,336 parameters: --preset paper --preset paper-lrm
# The VGG19 loss is their code's. For the LPIPS that the paper's text gives, set lpips_weight to 0.5 and vgg19 to null.
# Before `finetune`, keep this preset and set --model.distance_steps 0.
model:
  network: {decoder: lrm}
  optimizer: {lr: 2.0e-4, warmup_steps: 4000}
  lpips_weight: 0
  vgg19: imagenet-vgg-verydeep-19.mat
  mse_only_steps: 4000
  distance_steps: 500
