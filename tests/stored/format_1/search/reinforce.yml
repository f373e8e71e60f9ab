# trial 0
Bandit-v0:
  policy: MlpPolicy
  n_timesteps: 400
  learning_rate: 0.0025041307629998905
  ent_coef: 0.002294316772406869
  n_steps: 783
  vf_learning_rate: 0.001777579145003854
  n_critic_updates: 4
  gamma: 0.9891116585978241
  policy_kwargs: '{''net_arch'': [128, 128], ''activation_fn'': nn.ReLU}'
