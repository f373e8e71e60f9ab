# trial 1
CartPole-v1:
  policy: MlpPolicy
  n_timesteps: 400
  learning_rate: 0.0013648156854197653
  ent_coef: 0.002425398965934833
  n_steps: 64
  vf_learning_rate: 0.000555636295005074
  n_critic_updates: 1
  gamma: 0.9962384564724824
  policy_kwargs: '{''net_arch'': [128, 128], ''activation_fn'': nn.Tanh}'
