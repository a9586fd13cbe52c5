# A few tiny steps, for trying a set-up. It downloads nothing, whatever the data.
checkpoint_every_n_steps: 2
model:
  pairs: 8
  experts: {count: 1, epochs: 2}
  plus: {views: [], student_steps: 3}
  students: {count: 2, epochs: 10}
data:
  image_encoder: {name: tiny, size: 16}
  text_encoder: {name: tiny}
  generated_images: 120
  batch_size: 16
trainer: {accelerator: cpu, max_steps: 4, val_check_interval: 2, log_every_n_steps: 1}
